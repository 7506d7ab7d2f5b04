# The only targets that see Paddle.

execute_process(COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/cmake/paddles.py
                OUTPUT_VARIABLE paddle OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
list(POP_FRONT paddle paddle_version paddle_folder)
string(REGEX REPLACE "([0-9]+)\\.([0-9]+)\\.([0-9]+)" "(\\1*10000+\\2*100+\\3)" paddle_release ${paddle_version})
math(EXPR paddle_release ${paddle_release})

find_path(FFI_FOLDER ffi.h)
find_library(FFI_LIBRARY ffi)
if(NOT (FFI_FOLDER AND FFI_LIBRARY))
  message(FATAL_ERROR "libffi is missing. On Debian or Ubuntu:\n  sudo apt-get install libffi-dev")
endif()

find_sources(plugin)
add_library(paddle_opencl MODULE ${plugin_sources})
compile_by_folder(paddle_opencl)
# It needs one of Paddle's headers in another form than the rest of its folder does.
set_source_files_properties(src/plugin/paddle_private/gloo.cc PROPERTIES UNITY_GROUP gloo)
target_include_directories(paddle_opencl SYSTEM PRIVATE ${FFI_FOLDER}
                           ${paddle_folder}/include ${paddle_folder}/include/third_party/install/onednn/include)
target_include_directories(paddle_opencl PRIVATE include)
target_compile_definitions(paddle_opencl PRIVATE PADDLE_WITH_CUSTOM_DEVICE PADDLE_OPENCL_PADDLE_RELEASE=${paddle_release})
target_precompile_headers(paddle_opencl PRIVATE src/plugin/core/kernel_group.h src/compute/map/map.h)
# The plugin only translates calls, so more optimisation would add a third to its compile time and gain nothing.
target_compile_options(paddle_opencl PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_directories(paddle_opencl PRIVATE ${paddle_folder}/libs ${paddle_folder}/base)
target_link_libraries(paddle_opencl PRIVATE compute phi_core common paddle ${FFI_LIBRARY} ${CMAKE_DL_LIBS})
target_link_options(paddle_opencl PRIVATE LINKER:-z,nodelete LINKER:--no-undefined)
set_target_properties(paddle_opencl PROPERTIES INSTALL_RPATH "$ORIGIN/../paddle/libs;$ORIGIN/../paddle/base")
install(TARGETS paddle_opencl paddle_opencl_compiler DESTINATION paddle_opencl)
install(FILES python/paddle_opencl.pth python/_paddle_opencl_startup.py python/_paddle_opencl_hooks.py
              python/_paddle_opencl_run.py DESTINATION .)
# paddle.utils.cpp_extension looks here.
install(DIRECTORY include DESTINATION paddle_custom_device)

add_library(paddle_opencl_loader MODULE src/loader/loader.cc)
target_compile_definitions(paddle_opencl_loader PRIVATE PADDLE_OPENCL_PADDLE_VERSION="${paddle_version}"
                           PADDLE_OPENCL_PLUGIN="../paddle_opencl/libpaddle_opencl.so")
target_link_libraries(paddle_opencl_loader PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS paddle_opencl_loader DESTINATION paddle_custom_device)
