//! When a product repays more than one thread.

/// Multiply-adds that repay a second thread.
pub const WORTH_A_TASK: usize = 1 << 17;

/// Whether a product is worth cutting up for the threads.
pub fn is_worth_threads(m: usize, k: usize, n: usize) -> bool {
    work(m, k, n) >= 2 * WORTH_A_TASK
}

/// Reading an operand costs about as much as using it for eight rows or columns.
pub fn work(m: usize, k: usize, n: usize) -> usize {
    m.max(8).saturating_mul(k).saturating_mul(n.max(8))
}
