cmake_minimum_required(VERSION 3.22)
project(paddle_opencl LANGUAGES CXX)

option(PADDLE_OPENCL_PLUGIN "Build the Paddle plugin" ON)
option(PADDLE_OPENCL_DEVELOP "Build the tests and benchmarks, which need no Paddle" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

find_package(OpenCL)
find_package(fmt QUIET)
find_package(Python REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)
find_path(OPENCL_HPP_FOLDER CL/opencl.hpp)
find_path(XXHASH_FOLDER xxhash.h)
if(NOT (OpenCL_FOUND AND fmt_FOUND AND OPENCL_HPP_FOLDER AND XXHASH_FOLDER))
  message(FATAL_ERROR "Headers are missing. On Debian or Ubuntu:\n"
                      "  sudo apt-get install ocl-icd-opencl-dev opencl-clhpp-headers libfmt-dev libxxhash-dev")
endif()

# Sets NAME_sources to the C++ files in src/NAME, and a generated header for each of its OpenCL C files.
# Headers cost more to compile than our code does, so the files of one folder compile as one unit.
function(find_sources name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cc)
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/src)
    string(REPLACE / _ unit ${folder})
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${unit})
  endforeach()
  file(GLOB_RECURSE programs CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/${name}/*.cl)
  foreach(program ${programs})
    set(header ${PROJECT_BINARY_DIR}/embedded/${program}.h)
    add_custom_command(
      OUTPUT ${header} DEPENDS src/${program} cmake/embed.cmake
      COMMAND ${CMAKE_COMMAND} -DINPUT=${PROJECT_SOURCE_DIR}/src/${program} -DOUTPUT=${header}
              -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake VERBATIM)
    list(APPEND sources ${header})
  endforeach()
  set(${name}_sources ${sources} PARENT_SCOPE)
endfunction()

function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

find_sources(device)
add_library(device STATIC ${device_sources})
compile_by_folder(device)
target_precompile_headers(device PRIVATE src/device/device.h)
target_include_directories(device PUBLIC src)
target_include_directories(device SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/embedded ${OPENCL_HPP_FOLDER} PRIVATE ${XXHASH_FOLDER})
target_compile_definitions(device PRIVATE XXH_INLINE_ALL PUBLIC CL_TARGET_OPENCL_VERSION=120
                           CL_HPP_TARGET_OPENCL_VERSION=120 CL_HPP_MINIMUM_OPENCL_VERSION=120)
target_link_libraries(device PUBLIC OpenCL::OpenCL fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})

add_executable(paddle_opencl_compiler src/compiler/main.cc)
target_link_libraries(paddle_opencl_compiler PRIVATE device)

file(GLOB_RECURSE formulas CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/*.formula)
list(TRANSFORM formulas PREPEND src/ OUTPUT_VARIABLE formula_sources)
list(TRANSFORM formulas REPLACE ".+" ${PROJECT_BINARY_DIR}/embedded/\\0.h OUTPUT_VARIABLE formula_headers)
add_custom_command(
  OUTPUT ${formula_headers} DEPENDS ${formula_sources} cmake/formulas.py
  COMMAND Python::Interpreter ${PROJECT_SOURCE_DIR}/cmake/formulas.py ${PROJECT_SOURCE_DIR}/src
          ${PROJECT_BINARY_DIR}/embedded ${formulas} VERBATIM)

find_sources(compute)
add_library(compute STATIC ${compute_sources} ${formula_headers})
compile_by_folder(compute)
target_precompile_headers(compute PRIVATE src/compute/core/target.h src/compute/formula/operand.h)
target_link_libraries(compute PUBLIC device)

if(PADDLE_OPENCL_PLUGIN)
  include(cmake/plugin.cmake)
endif()
if(PADDLE_OPENCL_DEVELOP)
  include(cmake/develop.cmake)
endif()
