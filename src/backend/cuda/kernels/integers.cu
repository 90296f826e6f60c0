// Integer arithmetic as in `Binary::on_integers`: it wraps, and rounds toward minus infinity.

inline i64 subtract(i64 a, i64 b) { return i64(u64(a) - u64(b)); }

inline i64 multiply(i64 a, i64 b) { return i64(u64(a) * u64(b)); }

inline bool rounds_up(i64 a, i64 b) { return a % b != 0 && (a < 0) != (b < 0); }

inline i64 quotient(i64 a, i64 b) {
    return b == 0 ? 0 : b == -1 ? subtract(0, a) : a / b - rounds_up(a, b);
}

inline i64 modulo(i64 a, i64 b) {
    return b == 0 || b == -1 ? 0 : a % b + (rounds_up(a, b) ? b : 0);
}
