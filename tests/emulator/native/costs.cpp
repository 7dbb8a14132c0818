#include "costs.h"

namespace emulator {

Cost cost_of(const std::vector<std::string>& parts) {
  const auto is = [&](auto... names) { return ((parts[0] == names) || ...); };
  const auto has = [&](auto... names) { return (std::count(parts.begin(), parts.end(), names) || ...); };
  const std::string& type = parts.back();
  const bool is_float = has("f32", "f64"), is_wide = type.ends_with("64"), is_long = is_wide && !is_float;
  const double alu = is_wide ? 8 : 4.5, passes = is_long ? 2 : 1;

  if (is("abs", "neg", "not", "pack", "unpack", "cvta") || (is("mul") && has("wide"))) return {0, 0};
  if (is("mov")) return {0, 0.15};
  if (is("shl") || (is("and", "or", "xor") && type == "pred")) return {0, 0.3};
  if (is("cvt")) return is_float ? Cost{15, 1} : Cost{0, 0.2};
  if (is("add", "sub")) return {alu, is_long ? 1.5 : 1};
  if (is("mul") && has("hi")) return {5, 1};
  if (is("mad", "fma")) return {alu, 1};
  if (is("and", "or", "xor")) return {4.5, passes};
  if (is("shr", "shf", "bfe", "bfi", "prmt", "lop3")) return {4.5, 1};
  if (is("selp")) return {4.5, is_wide ? 2.0 : 1.0};
  if (is("setp")) return {6, passes};
  if (is("popc", "clz", "brev", "bfind")) return {15, 1};
  if (is("div") && is_float) return is_wide ? Cost{120, 20} : Cost{55, 10};
  if (is("div", "rem")) return {110, is_wide ? 70.0 : 20.0};
  if (is("sqrt", "rsqrt", "rcp", "ex2", "lg2", "sin", "cos")) return is_wide ? Cost{110, 20} : Cost{55, 9};
  if (is("ld", "st")) return {0, has("param") ? 0.2 : 1};
  if (is("atom", "red")) return {0, has("shared", "global") ? 1.0 : 10.0};
  if (is("shfl")) return {25, 1};
  if (is("vote", "activemask")) return {12, 1};
  if (is("redux", "match")) return {30, 2};
  if (is("bra", "brx", "ret", "exit", "bar", "barrier")) return {0, has("uni") ? 0.5 : 1};
  return {alu, passes};
}

}  // namespace emulator
