nopal_test(config nopal_config nopal_lists)
