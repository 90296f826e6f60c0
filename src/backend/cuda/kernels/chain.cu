// A chain that has no head, a thread for each WIDTH positions. Given: WIDTH and `Links`.

KERNEL(256) chain(i64 threads, Links links) {
    if (thread_number() < threads) links.run(thread_number() * WIDTH);
}
