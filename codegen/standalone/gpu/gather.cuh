// Makes a dense copy of an output. Its sizes are followed by its strides, in elements.
struct Layout {
    long long sizes[8], strides[8];
};

extern "C" __global__ void gather(char *to, const char *from, long long count, int width, int rank,
                                  Layout layout)
{
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count;
         i += (long long)gridDim.x * blockDim.x) {
        long long place = 0, rest = i;
        for (int d = rank - 1; d >= 0; rest /= layout.sizes[d--])
            place += rest % layout.sizes[d] * layout.strides[d];
        if (width == 1)
            to[i] = from[place];
        else if (width == 2)
            ((short *)to)[i] = ((const short *)from)[place];
        else if (width == 4)
            ((int *)to)[i] = ((const int *)from)[place];
        for (int word = 0, words = width / 8; word < words; word++)
            ((long long *)to)[i * words + word] = ((const long long *)from)[place * words + word];
    }
}
