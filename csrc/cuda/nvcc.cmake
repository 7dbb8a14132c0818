# Tries nvcc before CMake does, since CMake stops at a compiler that does not work. This sets either
# `architectures`, or `why_no_cuda`: sentences for the user that give the cause and the remedy.

set(oldest_nvcc 12.0)
# Code for x.0 also runs on x.y, and the driver compiles the PTX of 9.0 for any later card.
set(usual_architectures 70-real 75-real 80-real 90 100-real 120-real)

# These two are macros, so that they return from the function that calls them.
macro(give_up)
  string(CONCAT why_no_cuda ${ARGV})
  set(why_no_cuda "${why_no_cuda}" PARENT_SCOPE)
  return()
endmacro()

macro(run_nvcc)
  execute_process(COMMAND ${nvcc} ${ARGV} RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT status EQUAL 0)
    find_complaint("${output}" "${status}")
    give_up("${nvcc_path} failed: ${complaint}. Repair it, or name a host compiler that it accepts in "
            "CUDAHOSTCXX, and reinstall.")
  endif()
endmacro()

# The first line that names an error, or else the first line, in characters that are safe to pass around.
function(find_complaint output status)
  string(REGEX MATCH "[^\n]*([Ee]rror|fatal)[^\n]*" line "${output}")
  if(NOT line)
    string(REGEX MATCH "[^\n]+" line "${output}\nstatus ${status}")
  endif()
  string(REGEX REPLACE "[^ -~]|[][;\\\"$]" "" line "${line}")
  string(REGEX REPLACE "[. ]+$" "" line "${line}")
  string(SUBSTRING "${line}" 0 300 line)
  set(complaint "${line}" PARENT_SCOPE)
endfunction()

function(try_nvcc)
  if(NOT FLEMME_CUDA)
    give_up("It was built with FLEMME_PC_CUDA=OFF. Reinstall without that.")
  endif()
  find_program(FLEMME_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(DEFINED ENV{CUDACXX})
    separate_arguments(nvcc UNIX_COMMAND "$ENV{CUDACXX}")
  elseif(FLEMME_NVCC)
    set(nvcc ${FLEMME_NVCC})
  else()
    give_up("The build found no nvcc. Reinstall with nvcc ${oldest_nvcc} or later on the PATH.")
  endif()
  list(GET nvcc 0 nvcc_path)

  run_nvcc(--version)
  if(NOT output MATCHES "release ([0-9]+\\.[0-9]+)")
    give_up("${nvcc_path} does not tell its release. Reinstall with nvcc ${oldest_nvcc} or later on the PATH.")
  endif()
  set(release ${CMAKE_MATCH_1})
  if(release VERSION_LESS oldest_nvcc)
    give_up("${nvcc_path} is release ${release}, which is too old. "
            "Reinstall with nvcc ${oldest_nvcc} or later on the PATH.")
  endif()

  run_nvcc(--list-gpu-code)
  string(REGEX MATCHALL "[0-9]+" known "${output}")
  set(chosen ${usual_architectures})
  if(FLEMME_CUDA_ARCHS)
    set(chosen ${FLEMME_CUDA_ARCHS})
  endif()
  set(unknown "")
  foreach(architecture IN LISTS chosen)
    # A word such as "native" is left for CMake to resolve.
    string(REGEX MATCH "^[0-9]+" number "${architecture}")
    if(number AND NOT number IN_LIST known)
      list(REMOVE_ITEM chosen ${architecture})
      list(APPEND unknown ${number})
    endif()
  endforeach()
  if(NOT chosen OR (unknown AND FLEMME_CUDA_ARCHS AND NOT FLEMME_CUDA STREQUAL AUTO))
    list(JOIN unknown ", " unknown)
    give_up("${nvcc_path} is release ${release}, which does not know the architectures ${unknown}. "
            "Reinstall with another nvcc, or another FLEMME_PC_CUDA_ARCHS.")
  endif()

  # This small source needs what the others do: a host compiler, its headers, and the static runtime.
  separate_arguments(flags UNIX_COMMAND "$ENV{CUDAFLAGS}")
  if(NOT "$ENV{CUDAHOSTCXX}" STREQUAL "")
    list(APPEND flags -ccbin "$ENV{CUDAHOSTCXX}")
  endif()
  set(csrc ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/..)
  run_nvcc(${flags} ${cuda_flags} -std=c++17 -shared -Xcompiler=-fPIC -I${csrc}
           [[-DFLEMME_ARCHITECTURES="trial"]] ${csrc}/cuda/obstacles.cu -o ${CMAKE_CURRENT_BINARY_DIR}/nvcc_trial.so)

  message(STATUS "nvcc ${release} builds for the architectures ${chosen}")
  set(architectures ${chosen} PARENT_SCOPE)
endfunction()

try_nvcc()
if(why_no_cuda AND FLEMME_CUDA AND NOT FLEMME_CUDA STREQUAL AUTO)
  message(FATAL_ERROR "FLEMME_PC_CUDA=${FLEMME_CUDA}, but the CUDA back end cannot be built. ${why_no_cuda}")
endif()
