if(FLEMME_NVCC AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${FLEMME_NVCC})
endif()
set(CMAKE_CUDA_ARCHITECTURES 80) # for the compiler check alone
enable_language(CUDA)

set(architectures ${FLEMME_CUDA_ARCHS})
if(NOT architectures)
  # Code for x.0 also runs on x.y, and the driver compiles the PTX of 9.0 for any later card.
  set(architectures 75-real 80-real 90)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
    list(PREPEND architectures 70-real)
  endif()
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100-real 120-real)
  endif()
endif()
string(REPLACE "-real" "" listed "${architectures}")
string(REPLACE ";" " " listed "${listed}")

include(cuda/sources.cmake)
target_sources(_native PRIVATE ${cuda_sources})
target_compile_definitions(_native PRIVATE FLEMME_WITH_CUDA FLEMME_ARCHITECTURES="${listed}")
target_compile_options(_native PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
set_target_properties(_native PROPERTIES
  CUDA_ARCHITECTURES "${architectures}" CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden)
# Our copy of the runtime must neither replace torch's nor be replaced by it.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
