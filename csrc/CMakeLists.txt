cmake_minimum_required(VERSION 3.24)
project(flemme_pc LANGUAGES CXX)

set(FLEMME_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO for wherever nvcc works")
set(FLEMME_CUDA_ARCHS "" CACHE STRING "CUDA architectures, such as 90 or 80;90; empty for the usual ones")
option(FLEMME_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${FLEMME_WERROR})
include_directories(.)
# If the compiler fused multiplies and adds at will, one formula would round differently from place to place,
# and break ties differently.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-psabi;-ffp-contract=off;-fno-math-errno;-fno-strict-aliasing>")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

pybind11_add_module(_native NO_EXTRAS bindings.cpp backends/instruction_sets.cpp cpu/team.cpp)
target_compile_definitions(_native PRIVATE FLEMME_MODULE=_native FLEMME_WITH_CPU)

find_package(OpenMP COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
  target_link_libraries(_native PRIVATE OpenMP::OpenMP_CXX)
else()
  message(WARNING "OpenMP was not found, so the CPU back end will use one thread")
endif()

function(add_instruction_set name)
  add_library(${name} OBJECT backends/cpu.cpp)
  target_compile_definitions(${name} PRIVATE FLEMME_ISA=${name} FLEMME_ISA_NAME="${name}")
  target_compile_options(${name} PRIVATE ${ARGN})
  target_link_libraries(_native PRIVATE ${name})
endfunction()

# The oldest set goes first. Where several builds share an inline function, the linker keeps the first copy,
# and every processor must be able to run that one.
add_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 -mavx2 -mfma -mbmi)
  add_instruction_set(avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma -mbmi)
endif()

include(cuda/sources.cmake)
include(cuda/nvcc.cmake)
if(NOT why_no_cuda)
  include(cuda/cuda.cmake)
else()
  # pip hides what a build prints, so the module carries the reason too.
  message(STATUS "Only the CPU back end is built. ${why_no_cuda}")
  file(CONFIGURE OUTPUT why_no_cuda.h @ONLY
    CONTENT "inline constexpr char kWhyNoCuda[] = R\"reason(@why_no_cuda@)reason\";\n")
  target_include_directories(_native PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endif()
