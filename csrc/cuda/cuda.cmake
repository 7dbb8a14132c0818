# Adds the CUDA back end to the module, with the nvcc and the architectures that nvcc.cmake chose.
if(NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${FLEMME_NVCC})
endif()
set(CMAKE_CUDA_ARCHITECTURES OFF) # CMake's check of the compiler then uses nvcc's default.
enable_language(CUDA)

string(REPLACE "-real" "" listed "${architectures}")
string(REPLACE ";" " " listed "${listed}")

target_sources(_native PRIVATE ${cuda_sources})
target_compile_definitions(_native PRIVATE FLEMME_WITH_CUDA FLEMME_ARCHITECTURES="${listed}")
target_compile_options(_native PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
set_target_properties(_native PROPERTIES
  CUDA_ARCHITECTURES "${architectures}" CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden)
# Our copy of the runtime must neither replace torch's nor be replaced by it.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
