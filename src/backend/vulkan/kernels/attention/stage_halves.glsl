// Brings a run of an f16 cache to registers, and from there to the staging area.

const uint TURNS = KEYS * SLAB_WORDS / THREADS;

uvec4 fetched[TURNS];

void fetch_keys(uint run) {
  UNROLL(i, TURNS) fetched[i] = keys[run * KEYS * SLAB_WORDS + thread_index() + i * THREADS];
}

void fetch_values(uint run) {
  UNROLL(i, TURNS) fetched[i] = values[run * KEYS * SLAB_WORDS + thread_index() + i * THREADS];
}

void stage_keys() {
  UNROLL(i, TURNS) {
    uint word = i * THREADS + thread_index();
    put_key(word / SLAB_WORDS, word % SLAB_WORDS, fetched[i]);
  }
}

void stage_values(uint written) {
  if (written < KEYS)
    UNROLL(i, TURNS) fetched[i] &= written_halves(written);
  UNROLL(i, TURNS) {
    uint word = i * THREADS + thread_index();
    put_value(word / 4, word % 4, fetched[i]);
  }
}
