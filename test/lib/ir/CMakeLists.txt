nopal_test(ir nopal_ir)
