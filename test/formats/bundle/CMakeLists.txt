nopal_test(bundle nopal_bundle)
