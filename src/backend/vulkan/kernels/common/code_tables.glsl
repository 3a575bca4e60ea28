// Brings the tables of a pipeline's types into shared memory.

BUFFER(uint, all_tables);

// add_code_tables() lists them in this order.
uint table_number(uint type) {
  if (coding(type) == LEVELS) return 0;
  return coding(type) == TERNARY ? 6 : (coding(type) == OCTETS ? 1 : 4) + index_bits(type);
}

void copy_table(uint type, const uint size) {
  UNROLL(turn, (size + THREADS - 1) / THREADS) {
    uint i = turn * THREADS + thread_index();
    if (size % THREADS == 0 || i < size) code_tables[table_start(type) + i] = all_tables[table_number(type) * 2048 + i];
  }
}

// The whole workgroup must call this before it decodes weights. It costs nothing where no type has a table.
void load_code_tables() {
  copy_table(TYPE_0, TABLE_0);
  copy_table(TYPE_1, TABLE_1);
  copy_table(TYPE_2, TABLE_2);
  copy_table(TYPE_3, TABLE_3);
  if (ALL_TABLES > 0) barrier();
}
