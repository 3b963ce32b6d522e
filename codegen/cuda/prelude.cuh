// What every generated kernel may use. It includes nothing, so that NVRTC needs no headers.
#define DEVICE __device__ __forceinline__
#define FOR_LANES(count) _Pragma("unroll") for (int lane = 0; lane < count; lane++)
#define INF __uint_as_float(0x7f800000)
#define NOT_A_NUMBER __uint_as_float(0x7fc00000)
#define LEAST_LONG (-0x7fffffffffffffffLL - 1)

// Elements as they lie in memory. Arithmetic is done in bool, Long, Float or Double.
typedef unsigned char Byte;
typedef signed char Char;
typedef short Short;
typedef int Int;
typedef long long Long;
typedef unsigned long long Bits; // whose sums wrap
typedef float Float;
typedef double Double;
struct Bool { Byte bits; };
struct Half { unsigned short bits; };
struct BFloat16 { unsigned short bits; };

#ifdef __CUDA_ARCH__
DEVICE float half_bits_to_float(unsigned short bits)
{
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}
DEVICE unsigned short float_to_half_bits(float x)
{
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
#endif

DEVICE bool widen(Bool x) { return x.bits != 0; }
DEVICE Float widen(Half x) { return half_bits_to_float(x.bits); }
DEVICE Float widen(BFloat16 x) { return __uint_as_float((unsigned)x.bits << 16); }
DEVICE Bool to_Bool(bool x) { return Bool{x}; }
DEVICE Half to_Half(Float x) { return Half{float_to_half_bits(x)}; }
DEVICE BFloat16 to_BFloat16(Float x)
{
    unsigned bits = __float_as_uint(x);
    return BFloat16{(unsigned short)(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}
template <typename Real> DEVICE Long truncated(Real x)
{
    return x > Real(-0x1p63) && x < Real(0x1p63) ? Long(x) : LEAST_LONG;
}

// Neighbours that move in one access.
template <typename T, int count> struct alignas(sizeof(T) * count < 16 ? sizeof(T) * count : 16) Pack {
    T lanes[count];
};
template <int count, typename T> DEVICE Pack<T, count> load(const T *from) { return *(const Pack<T, count> *)from; }
template <int count, typename T> DEVICE void store(T *to, Pack<T, count> pack) { *(Pack<T, count> *)to = pack; }

// These two pass a NaN on. Nothing traps: a kernel reports a division by zero itself.
template <typename T> DEVICE T least(T a, T b) { return b < a || b != b ? b : a; }
template <typename T> DEVICE T largest(T a, T b) { return b > a || b != b ? b : a; }
DEVICE Long magnitude(Long a) { return a < 0 ? Long(0 - Bits(a)) : a; }
DEVICE Long quotient(Long a, Long b) { return Bits(b) + 1 <= 1 ? Long(0 - Bits(a)) : a / b; }
DEVICE Long leftover(Long a, Long b) { return Bits(b) + 1 <= 1 ? 0 : a % b; }
DEVICE Long shift_left(Long a, Long count) { return Bits(count) < 64 ? Long(Bits(a) << count) : 0; }
DEVICE Long shift_right(Long a, Long count) { return a >> (Bits(count) < 64 ? count : 63); }

struct Sum {
    template <typename T> DEVICE static T of(T a, T b) { return a + b; }
    DEVICE static Long of(Long a, Long b) { return Long(Bits(a) + Bits(b)); }
};
struct Product {
    template <typename T> DEVICE static T of(T a, T b) { return a * b; }
    DEVICE static Long of(Long a, Long b) { return Long(Bits(a) * Bits(b)); }
};
struct All { template <typename T> DEVICE static T of(T a, T b) { return a & b; } };
struct Any { template <typename T> DEVICE static T of(T a, T b) { return a | b; } };
struct Least { template <typename T> DEVICE static T of(T a, T b) { return least(a, b); } };
struct Largest { template <typename T> DEVICE static T of(T a, T b) { return largest(a, b); } };

// Stores that may meet. What the hardware has no one instruction for is tried until nobody has come between.
template <int size> struct Word { typedef Bits Type; };
template <> struct Word<2> { typedef unsigned short Type; };
template <> struct Word<4> { typedef unsigned Type; };
template <typename T> DEVICE T widen(T x) { return x; }
template <typename T, typename Wide> DEVICE void narrow(T &to, Wide x) { to = T(x); }
DEVICE void narrow(Half &to, Float x) { to = to_Half(x); }
DEVICE void narrow(BFloat16 &to, Float x) { to = to_BFloat16(x); }
template <typename Op, typename T, typename Wide> DEVICE void merge_atomically(Op, T *to, Wide x)
{
    typedef typename Word<sizeof(T)>::Type Raw;
    union { T element; Raw raw; } seen, wanted;
    seen.raw = *(volatile Raw *)to;
    for (;;) {
        Raw expected = seen.raw;
        narrow(wanted.element, Op::of(Wide(widen(seen.element)), x));
        if (wanted.raw == expected || (seen.raw = atomicCAS((Raw *)to, expected, wanted.raw)) == expected)
            return;
    }
}
DEVICE void merge_atomically(Sum, Float *to, Float x) { atomicAdd(to, x); }
DEVICE void merge_atomically(Sum, Double *to, Double x) { atomicAdd(to, x); }
DEVICE void merge_atomically(Sum, Int *to, Long x) { atomicAdd((unsigned *)to, unsigned(x)); }
DEVICE void merge_atomically(Sum, Long *to, Long x) { atomicAdd((Bits *)to, Bits(x)); }
DEVICE void merge_atomically(Largest, Int *to, Long x) { atomicMax(to, Int(x)); }

enum { BLOCK = 256, WARP = 32 };
enum Direction { ALONG_X, ALONG_Y };

// The threads of a block that share one row's sweeps, and take its elements in turn. A long row
// has such a team in each of gridDim.y blocks.
template <typename Index> struct Team {
    int size, member;
    int gap; // between neighbouring members, in the order of a warp's lanes
    Index row_count, row;
    Index first, step;
    bool is_live; // a team past the last row does that one again, for the sake of the barriers
    bool leads;

    DEVICE Team(Direction direction, Index rows)
    {
        bool is_x = direction == ALONG_X;
        size = is_x ? blockDim.x : blockDim.y;
        member = is_x ? threadIdx.x : threadIdx.y;
        gap = is_x ? 1 : blockDim.x;
        row_count = rows;
        row = Index(blockIdx.x) * (BLOCK / size) + Index(is_x ? threadIdx.y : threadIdx.x);
        is_live = row < rows;
        row = is_live ? row : rows - 1;
        first = Index(blockIdx.y) * size + member;
        step = Index(gridDim.y) * size;
        leads = is_live && first == 0;
    }

    // Gives every member the result of them all.
    template <typename Op, typename T, int count> DEVICE void combine(T (&own)[count]) const
    {
        int span = gap * size;
        for (int distance = gap; distance < span && distance < WARP; distance *= 2) {
            FOR_LANES(count) own[lane] = Op::of(own[lane], T(__shfl_xor_sync(0xffffffff, own[lane], distance)));
        }
        int stride = gap > WARP ? gap : WARP;
        if (span <= stride)
            return;
        __shared__ T cells[count][BLOCK];
        int thread = threadIdx.y * blockDim.x + threadIdx.x, start = thread / span * span + thread % stride;
        FOR_LANES(count) cells[lane][thread] = own[lane];
        __syncthreads();
        FOR_LANES(count) own[lane] = cells[lane][start];
        #pragma unroll 1
        for (int at = stride; at < span; at += stride) {
            FOR_LANES(count) own[lane] = Op::of(own[lane], cells[lane][start + at]);
        }
        __syncthreads();
    }
    template <typename Op, typename T> DEVICE void combine(T &own) const
    {
        T lone[] = {own};
        combine<Op>(lone);
        own = lone[0];
    }

    // Gives each member the result of `carry` and of all up to its own, and adds them all to `carry`.
    template <typename Op, typename T> DEVICE T scan(T &carry, T own) const
    {
        int span = gap * size, thread = threadIdx.y * blockDim.x + threadIdx.x;
        T total = own;
        for (int distance = gap; distance < span && distance < WARP; distance *= 2) {
            T other = T(__shfl_xor_sync(0xffffffff, total, distance));
            own = thread & distance ? Op::of(other, own) : own;
            total = thread & distance ? Op::of(other, total) : Op::of(total, other);
        }
        int stride = gap > WARP ? gap : WARP;
        T before = carry;
        if (span <= stride) {
            carry = Op::of(carry, total);
            return Op::of(before, own);
        }
        __shared__ T cells[BLOCK];
        int start = thread / span * span + thread % stride;
        cells[thread] = total;
        __syncthreads();
        for (int at = start; at < start + span; at += stride) {
            before = at == thread ? carry : before;
            carry = Op::of(carry, cells[at]);
        }
        __syncthreads();
        return Op::of(before, own);
    }

    // The blocks that share a scan each take a piece of the row, and go on from the totals of the earlier ones.
    DEVICE Index piece_start(Index length, unsigned piece) const
    {
        return least(Index(piece) * ((length + step - 1) / step * size), length);
    }
    template <typename Op, typename T> DEVICE void resume(Long *scratch, int slot, T &own) const
    {
        collect<Op>(scratch, slot, own, blockIdx.y);
        combine<Op>(own);
    }

    // The blocks of a row leave their results in the scratch, for the next launch to collect. Each lane has a slot.
    DEVICE Long *parts(Long *scratch, int slot) const { return scratch + (slot * row_count + row) * Index(gridDim.y); }
    template <typename T> DEVICE void leave(Long *scratch, int slot, T &result) const
    {
        if (is_live && member == 0)
            *(T *)(parts(scratch, slot) + blockIdx.y) = result;
    }
    template <typename T, int count> DEVICE void leave(Long *scratch, int slot, T (&results)[count]) const
    {
        FOR_LANES(count) leave(scratch, slot + lane, results[lane]);
    }
    template <typename Op, typename T> DEVICE void collect(Long *scratch, int slot, T &own, int blocks) const
    {
        #pragma unroll 1
        for (int part = member; part < blocks; part += size)
            own = Op::of(own, *(const T *)(parts(scratch, slot) + part));
    }
    template <typename Op, typename T, int count> DEVICE void collect(Long *scratch, int slot, T (&own)[count], int blocks) const
    {
        FOR_LANES(count) collect<Op>(scratch, slot + lane, own[lane], blocks);
    }
};
