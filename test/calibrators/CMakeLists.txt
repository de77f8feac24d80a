find_package(TBB REQUIRED)
nopal_test(calibrators nopal_calibrators TBB::tbb)
