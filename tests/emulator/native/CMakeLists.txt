# Builds the emulator, with the kernels as nvcc compiles them for a wheel. Further targets make only what is
# asked for: the PTX of sm_75, the test kernels (samples), and the registers that ptxas gives each kernel (usage).
cmake_minimum_required(VERSION 3.24)
project(emulator LANGUAGES CXX)

set(NVCC nvcc CACHE FILEPATH "The CUDA compiler")
option(FLEMME_WERROR "Treat warnings as errors" OFF)

cmake_path(SET csrc NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../../csrc)
include(${csrc}/cuda/sources.cmake)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${FLEMME_WERROR})
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

set(shipped_flags -std=c++17 -O3 -DNDEBUG ${cuda_flags} -I${csrc} "-DFLEMME_ARCHITECTURES=\"75 90\"")
set(object_flags -c -Xcompiler=-fPIC,-fvisibility=hidden)

# Runs nvcc on a source, with the flags that follow. It makes the first of the outputs, and leaves the others.
function(run_nvcc source outputs)
  list(GET outputs 0 output)
  cmake_path(GET output PARENT_PATH folder)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${outputs} DEPENDS ${source} DEPFILE ${output}.d VERBATIM
    COMMAND ${NVCC} ${ARGN} -MD -MF ${output}.d ${source} -o ${output})
endfunction()

foreach(source ${cuda_sources})
  cmake_path(GET source STEM stem)
  set(folder ${CMAKE_BINARY_DIR}/kernels/${source})
  # A virtual architecture spares ptxas's code generation.
  run_nvcc(${csrc}/${source} "${folder}/host.o;${folder}/${stem}.ptx"
    ${shipped_flags} ${object_flags} -gencode=arch=compute_90,code=compute_90 --keep --keep-dir=${folder})
  run_nvcc(${csrc}/${source} ${folder}/sm_75.ptx ${shipped_flags} -ptx -arch=compute_75)
  add_custom_command(OUTPUT ${folder}/usage.txt DEPENDS ${folder}/${stem}.ptx
    COMMAND ${NVCC} ${cuda_flags} -cubin -arch=sm_90 -Xptxas=-v ${folder}/${stem}.ptx -o ${folder}/sm_90.cubin
            2> ${folder}/usage.txt)
  list(APPEND host_objects ${folder}/host.o)
  list(APPEND sm_90 ${folder}/${stem}.ptx)
  list(APPEND sm_75 ${folder}/sm_75.ptx)
  list(APPEND usage ${folder}/usage.txt)
endforeach()

foreach(source planted_faults instruction_samples)
  run_nvcc(${CMAKE_CURRENT_SOURCE_DIR}/../kernels/${source}.cu ${CMAKE_BINARY_DIR}/samples/${source}.ptx
    ${shipped_flags} -ptx -arch=compute_90)
  list(APPEND samples ${CMAKE_BINARY_DIR}/samples/${source}.ptx)
endforeach()

# Python reads which files a target made from its list.
foreach(target sm_90 sm_75 usage samples)
  add_custom_target(${target} DEPENDS ${${target}})
  file(GENERATE OUTPUT ${target}.list CONTENT "${${target}}")
endforeach()

# nvcc knows where the runtime's headers are.
run_nvcc(${CMAKE_CURRENT_SOURCE_DIR}/runtime.cpp ${CMAKE_BINARY_DIR}/runtime.o -std=c++20 -O1 ${object_flags}
  -Xcompiler=-Wall,-Wextra$<$<BOOL:${FLEMME_WERROR}>:,-Werror> -Wno-deprecated-gpu-targets)

# Only the code that runs for every instruction is worth the time that optimising takes.
set(hot_sources accesses.cpp arithmetic.cpp collectives.cpp conversions.cpp interpreter.cpp machine.cpp memory.cpp
  operands.cpp)
set(hot_flags -O3 -fwrapv -ffp-contract=off -fno-math-errno -fno-trapping-math -fno-strict-aliasing
  -fno-tree-slp-vectorize)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND hot_flags -march=native -mprefer-vector-width=512)
endif()
set_source_files_properties(${hot_sources} PROPERTIES COMPILE_OPTIONS "${hot_flags}")

pybind11_add_module(_emulated NO_EXTRAS ${hot_sources} controls.cpp costs.cpp decode.cpp instructions.cpp module.cpp
  share_rows.cpp ${csrc}/bindings.cpp ${host_objects} ${CMAKE_BINARY_DIR}/runtime.o)
target_include_directories(_emulated PRIVATE ${csrc})
target_compile_definitions(_emulated PRIVATE FLEMME_MODULE=_emulated FLEMME_WITH_CUDA)
target_compile_options(_emulated PRIVATE -O1 -Wall -Wextra)
# A CUDA build of torch has loaded the real runtime, which must not take the place of this one.
target_link_options(_emulated PRIVATE LINKER:-Bsymbolic)
