# Tests and benchmarks of `device` and `compute`. They need no Paddle, so they can be taken to any machine. Beside the
# plugin, only the target `tools` builds them.

add_custom_target(tools)

find_package(GTest REQUIRED)
find_package(benchmark REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(OpenBLAS REQUIRED IMPORTED_TARGET openblas)

file(GLOB test_sources CONFIGURE_DEPENDS tests/native/*.cc)
add_executable(native_tests ${test_sources})
target_precompile_headers(native_tests PRIVATE <gmock/gmock.h> tests/native/plain_target.h)
target_link_libraries(native_tests PRIVATE compute GTest::gmock_main)

add_executable(engine_benchmarks bench/engines.cc)
target_include_directories(engine_benchmarks PRIVATE tests/native)
target_link_libraries(engine_benchmarks PRIVATE compute benchmark::benchmark PkgConfig::OpenBLAS)

# Libraries that stand between the plugin and the driver.
function(add_shim name source)
  add_library(${name} MODULE ${source})
  target_compile_definitions(${name} PRIVATE CL_TARGET_OPENCL_VERSION=120)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

add_shim(opencl_faults tests/faults/shim.cc)
add_shim(opencl_delays tests/faults/delays.cc)
add_shim(opencl_impostor tests/faults/impostor.cc)
add_shim(inexact_division tests/faults/inexact_division.cc)
add_shim(units_emulator tests/matrix_units/emulator.cc)
target_compile_definitions(units_emulator PRIVATE EMULATION_FOLDER="${PROJECT_SOURCE_DIR}/tests/matrix_units")

add_library(stand_in_driver MODULE vendors/driver.cc)
target_compile_definitions(stand_in_driver PRIVATE CL_TARGET_OPENCL_VERSION=120)

set(tools native_tests engine_benchmarks opencl_faults opencl_delays opencl_impostor inexact_division units_emulator
          stand_in_driver)

# Debian 12's Oclgrind is built on LLVM 14, and without RTTI. `make costs` installs both.
find_path(OCLGRIND_HEADERS oclgrind/Plugin.h)
find_path(OCLGRIND_LLVM_HEADERS llvm/IR/Instructions.h PATHS /usr/lib/llvm-14/include NO_DEFAULT_PATH)
if(OCLGRIND_HEADERS AND OCLGRIND_LLVM_HEADERS)
  add_library(warps MODULE costs/warps.cc)
  target_include_directories(warps SYSTEM PRIVATE ${OCLGRIND_HEADERS} ${OCLGRIND_LLVM_HEADERS})
  target_compile_options(warps PRIVATE -fno-rtti)
  list(APPEND tools warps)
endif()
add_dependencies(tools ${tools})

if(PADDLE_OPENCL_PLUGIN)
  set_target_properties(${tools} PROPERTIES EXCLUDE_FROM_ALL ON)
  # For clang-tidy; the example builds itself with Paddle's tool.
  add_library(custom_op_example OBJECT EXCLUDE_FROM_ALL examples/custom_op/squared_relu.cc)
  target_include_directories(custom_op_example PRIVATE include)
  target_include_directories(custom_op_example SYSTEM PRIVATE ${paddle_folder}/include ${paddle_folder}/include/third_party)
  target_compile_definitions(custom_op_example PRIVATE PADDLE_NO_PYTHON)
endif()
