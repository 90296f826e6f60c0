// The numbers of a `Key`. Given: GAMMA.

// A graph's key changes between replays, so there it is read from `live`.
struct Key {
    u64 fixed;
    const u64* live;

    u64 word(u64 index) const {
        u64 word = (live ? *live : fixed) + (index + 1) * GAMMA;
        word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9ull;
        word = (word ^ word >> 27) * 0x94d049bb133111ebull;
        return word ^ word >> 31;
    }

    f64 fraction(u64 index, int bits) const { return f64(word(index) >> (64 - bits)) * (1.0 / f64(1ull << bits)); }

    // A Bernoulli draw, whose probability is `bar` in 2 to the 53.
    bool trial(u64 index, u64 bar) const { return word(index) >> 11 < bar; }
};
