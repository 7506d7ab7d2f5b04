# Tests and benchmarks of `device` and `compute`. They need no Paddle, so they can be taken to any machine.

find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(OpenBLAS REQUIRED IMPORTED_TARGET openblas)

file(GLOB test_sources CONFIGURE_DEPENDS tests/native/*.cc)
add_executable(native_tests ${test_sources})
target_link_libraries(native_tests PRIVATE compute GTest::gmock_main)

add_executable(engine_benchmarks bench/engines.cc)
target_include_directories(engine_benchmarks PRIVATE tests/native)
target_link_libraries(engine_benchmarks PRIVATE compute benchmark::benchmark PkgConfig::OpenBLAS)
