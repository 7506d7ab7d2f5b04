# Run as a script: wraps the OpenCL C file INPUT in the header OUTPUT, as source::<its name>.
get_filename_component(name "${INPUT}" NAME_WE)
file(READ "${INPUT}" text)
file(WRITE "${OUTPUT}" "#pragma once
#include <string_view>
namespace paddle_opencl::compute::source {
inline constexpr std::string_view ${name} = R\"opencl(${text})opencl\";
}
")
