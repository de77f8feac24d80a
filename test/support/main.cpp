#define CATCH_CONFIG_RUNNER
#include "test/support/catch.h"

// NOLINTNEXTLINE(bugprone-exception-escape): one that Catch2 itself throws should end the run
int main(int argc, char** argv) { return Catch::Session().run(argc, argv); }
