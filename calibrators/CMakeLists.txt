find_package(TBB REQUIRED)
nopal_library(calibrators PUBLIC nopal_passes nopal_bundle nopal_data nopal_report PRIVATE TBB::tbb)
