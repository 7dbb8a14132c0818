// What ordinary CUDA C++ compiles to, so that test_instructions.py can compare each with its definition.
// Thread i of 64 gets a[i] and b[i], and its result goes to out[i].
#include <cstdint>

constexpr unsigned kAll = 0xffffffff;

__device__ int lane() { return threadIdx.x % 32; }

// The mask of this thread's half of its warp.
__device__ unsigned half() { return lane() < 16 ? 0x0000ffff : 0xffff0000; }

#define SAMPLE(name, In, Out, ...)                                        \
  extern "C" __global__ void name(const In* as, const In* bs, Out* out) { \
    [[maybe_unused]] const In a = as[threadIdx.x], b = bs[threadIdx.x];   \
    out[threadIdx.x] = __VA_ARGS__;                                       \
  }

// One PTX instruction of 32-bit words, where nvcc has no function for it or picks others.
#define PTX(text)                                           \
  [&] {                                                     \
    unsigned result;                                        \
    asm(text : "=r"(result) : "r"(a), "r"(b), "r"(a ^ 77)); \
    return result;                                          \
  }()

SAMPLE(divide, int, int, a / (b >> 20 | 1))
SAMPLE(remainder_64, int64_t, int64_t, a % (b >> 20 | 1))
SAMPLE(add_64, int64_t, int64_t, (a >> 1) + (b >> 1))
SAMPLE(multiply_high, int, int, __mulhi(a, b))
SAMPLE(multiply_high_64, uint64_t, uint64_t, __umul64hi(a, b))
SAMPLE(multiply_add_wide, int, int64_t, [&] {
  int64_t sum;
  asm("mad.wide.s32 %0, %1, %2, 7;" : "=l"(sum) : "r"(a), "r"(b));
  return sum;
}())
SAMPLE(signed_bytes, int8_t, int64_t, int(a) * b)
SAMPLE(least_half, uint16_t, uint16_t, min(a, b))
SAMPLE(shift_right, int, int, PTX("shr.s32 %0, %1, 40;") ^ a >> (b & 31))
SAMPLE(funnel_shift, unsigned, unsigned, __funnelshift_l(a, b, b))
SAMPLE(leading_zeros, unsigned, int, __clz(a >> (b & 31)))
SAMPLE(first_set, unsigned, int, __ffs(a << (b & 31)))
SAMPLE(count_bits_64, uint64_t, int, __popcll(a))
SAMPLE(reverse_bits, unsigned, unsigned, __brev(a))
SAMPLE(reverse_bits_64, uint64_t, uint64_t, __brevll(a))
SAMPLE(permute_bytes, unsigned, unsigned, __byte_perm(a, b, 0x4073))
SAMPLE(extract_field, int, int, PTX("bfe.s32 %0, %1, 5, 9;"))
SAMPLE(insert_field, unsigned, unsigned, PTX("bfi.b32 %0, %1, %2, 28, 9;"))
SAMPLE(truth_table, unsigned, unsigned, PTX("lop3.b32 %0, %1, %2, %3, 0xca;"))

SAMPLE(square_root, float, float, sqrtf(fabsf(a)))
SAMPLE(reciprocal_root, float, float, rsqrtf(fabsf(a)))
SAMPLE(fast_divide, float, float, __fdividef(a, b))
SAMPLE(power_of_two, float, float, exp2f(a / 16))
SAMPLE(fast_logarithm, float, float, __log2f(fabsf(a)))
SAMPLE(logarithm_64, double, double, log(fabs(a)))
SAMPLE(copy_sign, float, float, copysignf(a, b))
SAMPLE(least_ignores_nan, float, float, fminf(a, sqrtf(b)))
SAMPLE(saturate, float, float, __saturatef(a / 64))
SAMPLE(flush_subnormal, float, float, [&] {
  float product;
  asm("mul.ftz.f32 %0, %1, 0f00800000;" : "=f"(product) : "f"(a / 64));
  return product;
}())
SAMPLE(to_nearest_even, float, int, __float2int_rn(floorf(a) + 0.5f))
SAMPLE(round_up, float, int, __float2int_ru(a))
SAMPLE(round_down, double, int64_t, __double2ll_rd(a))
SAMPLE(clamp_to_unsigned, float, unsigned, __float2uint_rz(a * 67108864))
SAMPLE(narrow_upward, double, float, __double2float_ru(a))
SAMPLE(add_downward, float, float, __fadd_rd(a, b))

SAMPLE(shuffle_index, int, int, __shfl_sync(kAll, a, b, 8))
SAMPLE(shuffle_up, int, int, __shfl_up_sync(kAll, a, 3, 16))
SAMPLE(shuffle_down, int, int, __shfl_down_sync(half(), a, 3, 8))
SAMPLE(shuffle_across, int64_t, int64_t, __shfl_xor_sync(kAll, a, 5))
SAMPLE(ballot_of_half, int, unsigned, __ballot_sync(half(), a < 0))
SAMPLE(any_and_all, int, int,
       2 * __any_sync(half(), threadIdx.x == 20) + __all_sync(half(), threadIdx.x != 40))
SAMPLE(match_any, int, unsigned, __match_any_sync(kAll, a & 3))
SAMPLE(reduce_add, unsigned, unsigned, __reduce_add_sync(half(), a))
SAMPLE(reduce_min, int, int, __reduce_min_sync(kAll, a))
SAMPLE(reduce_max_unsigned, unsigned, unsigned, __reduce_max_sync(kAll, a))
SAMPLE(active_mask, int, unsigned, a < 0 ? __activemask() : 0)
SAMPLE(lanes_below, int, unsigned,
       PTX("mov.u32 %0, %%lanemask_lt;") + PTX("mov.u32 %0, %%laneid;") + gridDim.x)
SAMPLE(barrier_count, int, int, __syncthreads_count(a < 0))
SAMPLE(barrier_or_and, int, int,
       2 * __syncthreads_or(threadIdx.x == 50) + __syncthreads_and(threadIdx.x != 5))

__constant__ const short kSquares[8] = {0, -1, 4, -9, 16, -25, 36, -49};

SAMPLE(constant_table, int, int, kSquares[a & 7])
SAMPLE(vector_load, int, int, __ldg(reinterpret_cast<const int4*>(as) + threadIdx.x / 4).z + __ldcg(bs))
SAMPLE(local_array, int, int, [&] {
  int mine[16];
  for (int i = 0; i < 16; ++i) mine[(i + b) & 15] = as[i];
  return mine[a & 15];
}())

// The compiler cannot tell which memory this points into, so it uses generic addresses.
SAMPLE(generic_load, int, int, [&] {
  __shared__ int staged[64];
  staged[threadIdx.x] = b;
  __syncthreads();
  const int* source = a < 0 ? staged : as;
  asm("" : "+l"(source));
  return source[63 - threadIdx.x];
}())

SAMPLE(indexed_branch, int, int, [&] {
  int result;
  asm("{\n targets: .branchtargets first, second;\n brx.idx %1, targets;\n"
      "first: mov.u32 %0, 5;\n bra done;\n second: mov.u32 %0, 9;\n done:\n}"
      : "=r"(result)
      : "r"(a & 1));
  return result;
}())

// Every thread applies `update` to one value in shared memory, which starts as b[0].
template <typename T, typename Update>
__device__ T updated(T start, Update update) {
  __shared__ T value;
  if (threadIdx.x == 0) value = start;
  __syncthreads();
  update(&value);
  __syncthreads();
  return value;
}

SAMPLE(atomic_add, unsigned, unsigned, updated(b, [&](unsigned* value) { atomicAdd(value, a); }))
SAMPLE(atomic_min, int, int, updated(b, [&](int* value) { atomicMin(value, a); }))
SAMPLE(atomic_max_64, int64_t, int64_t, updated<long long>(b, [&](long long* value) { atomicMax(value, a); }))
SAMPLE(atomic_or_and, unsigned, unsigned, updated(b, [&](unsigned* value) {
         threadIdx.x < 8 ? atomicOr(value, 1 << lane()) : atomicAnd(value, ~(256 << lane() % 8));
       }))
SAMPLE(atomic_swaps, int, int, [&] {
  int* const mine = out + threadIdx.x;
  atomicExch(mine, a);
  atomicCAS(mine, a | 1, b);
  return atomicAdd(mine, 0);
}())

struct Pair {
  const int *as, *bs;
  int* out;
};

// Its parameters lie as those of the other samples do. Indexing them takes their address.
extern "C" __global__ void parameter_by_address(const __grid_constant__ Pair pair) {
  const int* const* sources = &pair.as;
  asm("" : "+l"(sources));
  pair.out[threadIdx.x] = sources[threadIdx.x % 2][threadIdx.x];
}
