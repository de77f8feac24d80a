find_package(TBB REQUIRED)
nopal_library(calibrators PUBLIC nopal_passes nopal_targets nopal_data nopal_runtime PRIVATE nopal_bundle TBB::tbb)
