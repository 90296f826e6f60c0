// Runs a test program that was built for wasm32-unknown-unknown. Its harness prints nothing there,
// and stops at the first panic, so all output comes through `tests/common/host.rs`.

import { readFile } from 'node:fs/promises';

let lines = 0;
const host = {
  print_line(start, len) {
    lines += 1;
    console.log(Buffer.from(program.memory.buffer, start >>> 0, len).toString());
  },
};
const { instance } = await WebAssembly.instantiate(await readFile(process.argv[2]), { host });
const program = instance.exports;

program.print_panics();
const code = program.main(0, 0);
if (code !== 0) throw new Error(`the tests ended with code ${code}`);
if (lines === 0) throw new Error('no test said that it had run');
console.log('test result: ok');
