// The cvt instruction with each rounding, and the float arithmetic that does not round to nearest.
#include <cfenv>
#include <functional>

#include "lanewise.h"

namespace emulator {
namespace {

template <int kRounding, typename T>
T whole(T a) {
  if (kRounding == FE_TOWARDZERO) return std::trunc(a);
  return kRounding == FE_DOWNWARD ? std::floor(a) : kRounding == FE_UPWARD ? std::ceil(a) : std::nearbyint(a);
}

// PTX clamps to the integer's range. NaN gives zero, except that 64 bits on either side give the top bit
// alone.
template <typename To, typename From>
To saturated(From a) {
  using Limits = std::numeric_limits<To>;
  if (a != a) return sizeof(To) == 8 || sizeof(From) == 8 ? To(To(1) << (8 * sizeof(To) - 1)) : To(0);
  return a <= From(Limits::min()) ? Limits::min() : a >= From(Limits::max()) ? Limits::max() : To(a);
}

template <int kRounding>
void define_rounding_to_whole(InstructionTable& t, const std::string& name) {
  IntegersAndBytes::for_each([&]<class To>(To) {
    define(t, name + suffix<To>(), Floats{}, []<class T>(T a) { return saturated<To>(whole<kRounding>(a)); });
  });
  Floats::for_each([&]<class To>(To) {
    define(t, name + suffix<To>(), Types<To>{}, []<class T>(T a) { return whole<kRounding>(a); });
  });
}

// Runs `compute` in another rounding mode. Volatile values keep the compiler from moving it out of that mode.
template <int kRounding, typename Compute, typename... Arguments>
auto rounded(Compute compute, Arguments... arguments) {
  std::fesetround(kRounding);
  const volatile auto result = compute(Arguments(static_cast<volatile Arguments&>(arguments))...);
  std::fesetround(FE_TONEAREST);
  return result;
}

template <int kRounding>
void define_directed(InstructionTable& t, const std::string& mode) {
  define_rounding_to_whole<kRounding>(t, "cvt" + mode + "i");
  Floats::for_each([&]<class To>(To) {
    define(t, "cvt" + mode + suffix<To>(), Numbers{},
           []<class T>(T a) { return rounded<kRounding>([](T value) { return To(value); }, a); });
  });
  define(t, "add" + mode, Floats{},
         []<class T>(T a, T b) { return rounded<kRounding>(std::plus<T>(), a, b); });
  define(t, "sub" + mode, Floats{},
         []<class T>(T a, T b) { return rounded<kRounding>(std::minus<T>(), a, b); });
  define(t, "mul" + mode, Floats{},
         []<class T>(T a, T b) { return rounded<kRounding>(std::multiplies<T>(), a, b); });
  define(t, "div" + mode, Floats{},
         []<class T>(T a, T b) { return rounded<kRounding>(std::divides<T>(), a, b); });
  define(t, "sqrt" + mode, Floats{},
         []<class T>(T a) { return rounded<kRounding>([](T x) { return std::sqrt(x); }, a); });
  define(t, "fma" + mode, Floats{}, []<class T>(T a, T b, T c) {
    return rounded<kRounding>([](T x, T y, T z) { return std::fma(x, y, z); }, a, b, c);
  });
}

}  // namespace

void define_conversions(InstructionTable& t) {
  IntegersAndBytes::for_each([&]<class To>(To) {
    define(t, "cvt" + suffix<To>(), IntegersAndBytes{}, []<class T>(T a) { return To(a); });
  });
  Floats::for_each([&]<class To>(To) {
    define(t, "cvt" + suffix<To>(), IntegersAndBytes{}, []<class T>(T a) { return To(a); });
    define(t, "cvt" + suffix<To>(), Floats{}, []<class T>(T a) { return To(a); });
    define(t, "cvt.sat" + suffix<To>(), Floats{},
           []<class T>(T a) { return To(a > 0 ? minimum(a, T(1)) : 0); });
  });
  define_rounding_to_whole<FE_TONEAREST>(t, "cvt.rni");
  define_directed<FE_TOWARDZERO>(t, ".rz");
  define_directed<FE_DOWNWARD>(t, ".rm");
  define_directed<FE_UPWARD>(t, ".rp");
}

}  // namespace emulator
