#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <memory>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace flemme {

// An uninitialised array that starts at the beginning of a cache line.
template <typename T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t count) {
    const size_t bytes = count * sizeof(T), alignment = bytes >= 2 * kHugePage ? kHugePage : kCacheLine;
    storage_.reset(new char[bytes + alignment]);
    data_ = reinterpret_cast<T*>(storage_.get() + -reinterpret_cast<uintptr_t>(storage_.get()) % alignment);
#ifdef __SANITIZE_ADDRESS__
    ASAN_POISON_MEMORY_REGION(storage_.get(), bytes + alignment);
    ASAN_UNPOISON_MEMORY_REGION(data_, bytes);
#endif
#ifdef MADV_HUGEPAGE
    // With small pages, the page faults would take as long as sorting the points in them.
    if (alignment == kHugePage) madvise(data_, bytes, MADV_HUGEPAGE);
#endif
  }

  T* data() const { return data_; }
  T& operator[](size_t i) const { return data_[i]; }

 private:
  static constexpr size_t kCacheLine = 64, kHugePage = 2 << 20;

  std::unique_ptr<char[]> storage_;
  T* data_ = nullptr;
};

}  // namespace flemme
