#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace emulator {

// The non-empty runs between any of the separators.
inline std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> words;
  for (size_t end = 0, begin; (begin = text.find_first_not_of(separators, end)) != text.npos;) {
    end = text.find_first_of(separators, begin);
    words.emplace_back(text.substr(begin, end - begin));
  }
  return words;
}

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

}  // namespace emulator
