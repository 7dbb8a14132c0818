# The machine comes first in the link, so that it gets uninstrumented copies of the inline functions it shares
# with the kernels.
set(kernel_sources ${cuda_sources} emulator/planted_faults.cu)
pybind11_add_module(_emulated NO_EXTRAS emulator/machine.cpp emulator/hooks.cpp bindings.cpp ${kernel_sources})
set_source_files_properties(${kernel_sources} PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "-O2;-fsanitize=thread;-fno-threadsafe-statics;-Wno-unknown-pragmas")
target_compile_definitions(_emulated PRIVATE FLEMME_MODULE=_emulated FLEMME_WITH_CUDA FLEMME_ARCHITECTURES="emulated")
# A fortified longjmp refuses to change stacks.
target_compile_options(_emulated PRIVATE -U_FORTIFY_SOURCE)
