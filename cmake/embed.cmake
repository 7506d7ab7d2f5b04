# Run as a script: wraps the OpenCL C file INPUT in the header OUTPUT, as source::<its name>. A file NAME_params.cl has
# the structs and constants that host and kernel share, so the header declares those in C++ too.
get_filename_component(name "${INPUT}" NAME_WE)
file(READ "${INPUT}" text)
set(shared "")
if(name MATCHES "_params$")
  set(shared "static_assert(sizeof(long) == 8);\n${text}")
endif()
file(WRITE "${OUTPUT}" "#pragma once
#include <string_view>
namespace paddle_opencl {
${shared}namespace source {
inline constexpr std::string_view ${name} = R\"opencl(${text})opencl\";
}
}
")
