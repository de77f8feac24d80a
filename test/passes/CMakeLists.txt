nopal_test(passes nopal_passes)
