// All of an attention in Floats, for which NVIDIA has no fused kernel. A block takes 64 queries
// through the keys 64 at a time, and each of its threads holds 4 x 4 of every tile.
// It is compiled after operands.cuh, and own_source.h makes a kernel of `attend` or of `differentiate`.

enum { SIDE = 64, OWN = 4, ACROSS = SIDE / OWN, CHUNK = 32, PITCH = SIDE + OWN, HALVES = 2 };

struct Heads { Operand layout; float *data; };
struct Attention { // as in attention_tiles.c
    Scoring scoring;
    Heads queries, keys, values, result, log_sums, attended, of_result, of_keys, of_values;
};

typedef Pack<float, OWN> Four;
struct Tile { float at[OWN][OWN] = {}; };
struct Cache { Four left[CHUNK][PITCH / OWN], right[CHUNK][PITCH / OWN], held[SIDE][PITCH / OWN]; };

DEVICE int own_row() { return threadIdx.x / ACROSS * OWN; }
DEVICE int own_column() { return threadIdx.x % ACROSS * OWN; }

// Up to 64 rows of one head. It reads as zeros past its ends.
struct Rows {
    float *start;
    Long pitch, step;
    int count, features;

    DEVICE Rows(const Heads &heads, Long batch, Long head, Long first)
    {
        const Long *sizes = heads.layout.sizes, *strides = heads.layout.strides;
        start = heads.data + batch * strides[0] + head * strides[1] + first * strides[2];
        pitch = strides[2];
        step = strides[3];
        count = int(least(sizes[2] - first, Long(SIDE)));
        features = int(sizes[3]);
    }
    DEVICE bool has(int row, int feature) const { return row < count && feature < features; }
    DEVICE float &operator()(int row, int feature) const { return start[row * pitch + feature * step]; }
    DEVICE float read(int row, int feature) const { return has(row, feature) ? (*this)(row, feature) : 0; }

    DEVICE void write(const Tile (&tiles)[HALVES]) const
    {
#pragma unroll
        for (int n = 0; n < HALVES * OWN * OWN; n++) {
            int half = n / (OWN * OWN), i = n / OWN % OWN, j = n % OWN;
            if (has(own_row() + i, half * SIDE + own_column() + j))
                (*this)(own_row() + i, half * SIDE + own_column() + j) = tiles[half].at[i][j];
        }
    }
};

// Both factors have a line for each term.
DEVICE void add_chunk(Tile &sums, const Four (*left)[PITCH / OWN], const Four (*right)[PITCH / OWN])
{
#pragma unroll 8
    for (int term = 0; term < CHUNK; term++) {
        Four a = left[term][own_row() / OWN], b = right[term][own_column() / OWN];
#pragma unroll
        for (int n = 0; n < OWN * OWN; n++)
            sums.at[n / OWN][n % OWN] = fmaf(a.lanes[n / OWN], b.lanes[n % OWN], sums.at[n / OWN][n % OWN]);
    }
}

// The product of each row of `a` with each of `b`. A warp fetches 8 features of 4 rows, which are whole
// sectors of memory and fall in 32 banks.
DEVICE Tile match_rows(Cache &cache, const Rows &a, const Rows &b)
{
    Tile sums;
    for (int first = 0; first < a.features; first += CHUNK) {
        __syncthreads();
#pragma unroll 4
        for (int n = threadIdx.x; n < CHUNK * SIDE; n += BLOCK) {
            int row = n / 8 % SIDE, term = n / (8 * SIDE) * 8 + n % 8;
            cache.left[term][row / OWN].lanes[row % OWN] = a.read(row, first + term);
            cache.right[term][row / OWN].lanes[row % OWN] = b.read(row, first + term);
        }
        __syncthreads();
        add_chunk(sums, cache.left, cache.right);
    }
    return sums;
}

// Adds weights * rows to the sums, or with `turns` the transpose of the weights times those.
DEVICE void mix_rows(Cache &cache, Tile (&sums)[HALVES], const Tile &weights, bool turns, const Rows &rows)
{
    __syncthreads();
#pragma unroll
    for (int i = 0; i < OWN; i++) {
        Four line;
#pragma unroll
        for (int j = 0; j < OWN; j++)
            line.lanes[j] = turns ? weights.at[i][j] : weights.at[j][i];
        cache.held[(turns ? own_row() : own_column()) + i][(turns ? own_column() : own_row()) / OWN] = line;
    }
#pragma unroll
    for (int half = 0; half < HALVES; half++) {
        for (int first = 0; half * SIDE < rows.features && first < rows.count; first += CHUNK) {
            __syncthreads();
#pragma unroll 4
            for (int n = threadIdx.x; n < CHUNK * SIDE; n += BLOCK)
                cache.right[n / SIDE][n % SIDE / OWN].lanes[n % OWN] = rows.read(first + n / SIDE, half * SIDE + n % SIDE);
            __syncthreads();
            add_chunk(sums[half], cache.held + first, cache.right);
        }
    }
}

template <typename Op> DEVICE float along_row(float own)
{
    for (int distance = 1; distance < ACROSS; distance *= 2)
        own = Op::of(own, __shfl_xor_sync(0xffffffff, own, distance));
    return own;
}

// Where a tile of scores is.
struct Spot { Long batch, head, query, key; };

DEVICE Long count_tiles(const Heads &heads) { return (heads.layout.sizes[2] + SIDE - 1) / SIDE; }
DEVICE Long count_tasks(const Heads &heads) { return heads.layout.sizes[0] * heads.layout.sizes[1] * count_tiles(heads); }
DEVICE Long count_sharers(const Attention &all) { return all.queries.layout.sizes[1] / all.keys.layout.sizes[1]; }
DEVICE Rows query_rows(const Heads &heads, Spot at) { return Rows(heads, at.batch, at.head, at.query); }
DEVICE Rows key_rows(const Attention &all, const Heads &heads, Spot at)
{
    return Rows(heads, at.batch, at.head / count_sharers(all), at.key);
}

// The last queries of a causal head have the most keys, so they start first.
DEVICE Spot find_queries(const Attention &all, Long task)
{
    Long tiles = count_tiles(all.queries), heads = all.queries.layout.sizes[1];
    return Spot{task / tiles / heads, task / tiles % heads, (tiles - 1 - task % tiles) * SIDE};
}

DEVICE bool has_scores(const Attention &all, Spot at)
{
    return at.key < all.keys.layout.sizes[2] && (!all.scoring.is_causal || at.key <= at.query);
}

DEVICE bool is_inside(const Attention &all, Spot at, int i, int j)
{
    return at.query + own_row() + i < all.queries.layout.sizes[2] && at.key + own_column() + j < all.keys.layout.sizes[2];
}

DEVICE Tile score_tile(Cache &cache, const Attention &all, Spot at)
{
    Tile scores = match_rows(cache, query_rows(all.queries, at), key_rows(all, all.keys, at));
    const Long *strides = all.scoring.mask.strides;
#pragma unroll
    for (int n = 0; n < OWN * OWN; n++) {
        Long query = at.query + own_row() + n / OWN, key = at.key + own_column() + n % OWN;
        Long in_mask = at.batch * strides[0] + at.head * strides[1] + query * strides[2] + key * strides[3];
        float &own = scores.at[n / OWN][n % OWN];
        own = is_inside(all, at, n / OWN, n % OWN) ? score_of(all.scoring, own, in_mask, key > query) : MINUS_INFINITY;
    }
    return scores;
}

// The results are kept as means and not as sums, which could overflow.
DEVICE void attend(Cache &cache, const Attention &all)
{
    for (Long task = blockIdx.x; task < count_tasks(all.queries); task += gridDim.x) {
        Spot at = find_queries(all, task);
        Tile means[HALVES];
        float tops[OWN] = {MINUS_INFINITY, MINUS_INFINITY, MINUS_INFINITY, MINUS_INFINITY}, totals[OWN] = {};
        for (; has_scores(all, at); at.key += SIDE) {
            Tile weights = score_tile(cache, all, at);
#pragma unroll
            for (int i = 0; i < OWN; i++) {
                float *row = weights.at[i];
                float top = largest(tops[i], along_row<Largest>(largest(largest(row[0], row[1]), largest(row[2], row[3]))));
                float shift = top == MINUS_INFINITY ? 0 : top, before = totals[i] * expf(tops[i] - shift), added = 0;
#pragma unroll
                for (int j = 0; j < OWN; j++)
                    added += row[j] = expf(row[j] - shift);
                tops[i] = top;
                totals[i] = before + along_row<Sum>(added);
                float share = totals[i] == 0 ? 0 : 1 / totals[i];
#pragma unroll
                for (int j = 0; j < OWN; j++) {
                    row[j] *= share;
                    means[0].at[i][j] *= before * share;
                    means[1].at[i][j] *= before * share;
                }
            }
            mix_rows(cache, means, weights, false, key_rows(all, all.values, at));
        }
#pragma unroll
        for (int n = 0; n < HALVES * OWN * OWN; n++) {
            if (all.scoring.is_plain && totals[n / OWN % OWN] == 0)
                means[n / (OWN * OWN)].at[n / OWN % OWN][n % OWN] = NOT_A_NUMBER;
        }
        query_rows(all.result, at).write(means);
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            if (all.log_sums.data && query_rows(all.log_sums, at).has(own_row() + i, own_column()))
                query_rows(all.log_sums, at)(own_row() + i, 0) = totals[i] == 0 ? 0 : tops[i] + logf(totals[i]);
        }
    }
}

// A tile's weights, made again; or else the gradient of its products.
DEVICE Tile differentiate_tile(Cache &cache, const Attention &all, Spot at, bool gives_weights)
{
    Rows gradient = query_rows(all.of_result, at), attended = query_rows(all.attended, at);
    Tile scores = score_tile(cache, all, at), slopes;
    if (!gives_weights)
        slopes = match_rows(cache, gradient, key_rows(all, all.values, at));
#pragma unroll
    for (int i = 0; i < OWN; i++) {
        float mean = 0, log_sum = query_rows(all.log_sums, at).read(own_row() + i, 0);
#pragma unroll 1
        for (int feature = threadIdx.x % ACROSS; !gives_weights && feature < gradient.features; feature += ACROSS)
            mean += gradient.read(own_row() + i, feature) * attended.read(own_row() + i, feature);
        mean = along_row<Sum>(mean);
#pragma unroll
        for (int j = 0; j < OWN; j++) {
            float factor = gives_weights ? 1 : all.scoring.scale * (slopes.at[i][j] - mean);
            slopes.at[i][j] = is_inside(all, at, i, j) ? factor * expf(scores.at[i][j] - log_sum) : 0;
        }
    }
    return slopes;
}

// A block makes one tile of one gradient. Each makes the weights again, so that no sum needs atomics.
DEVICE void differentiate(Cache &cache, const Attention &all)
{
    Long key_tasks = count_tasks(all.keys), tiles = count_tiles(all.keys), heads = all.keys.layout.sizes[1];
    for (Long task = blockIdx.x; task < 2 * key_tasks + count_tasks(all.queries); task += gridDim.x) {
        bool makes_keys = task < key_tasks, makes_queries = task >= 2 * key_tasks;
        Long own = task % key_tasks, key = own % tiles * SIDE;
        Spot first = makes_queries ? find_queries(all, task - 2 * key_tasks)
                                   : Spot{own / tiles / heads, own / tiles % heads * count_sharers(all), all.scoring.is_causal ? key : 0, key};
        Tile sums[HALVES];
        for (Spot at = first; has_scores(all, at) && at.query < all.queries.layout.sizes[2];) {
            Tile tile = differentiate_tile(cache, all, at, !makes_keys && !makes_queries);
            mix_rows(cache, sums, tile, !makes_queries,
                     makes_queries ? key_rows(all, all.keys, at) : makes_keys ? query_rows(all.queries, at) : query_rows(all.of_result, at));
            if (makes_queries)
                at.key += SIDE;
            else if (++at.head == first.head + count_sharers(all))
                at = Spot{at.batch, first.head, at.query + SIDE, at.key};
        }
        (makes_queries ? query_rows(all.result, first) : makes_keys ? key_rows(all, all.of_keys, first) : key_rows(all, all.of_values, first))
            .write(sums);
    }
}
