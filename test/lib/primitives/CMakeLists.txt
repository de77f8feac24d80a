nopal_test(primitives nopal_ir)
