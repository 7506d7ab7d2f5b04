// A task follows one beam back in time.

KERNEL trace_beams(global const Stored* ids, long ids_offset, global const Stored* parents, long parents_offset,
                   global Stored* out, long out_offset, global IndexFault* record, long operation, long steps,
                   long beams, Tasks tasks) {
  const Faults faults = {record, operation};
  EACH_TASK (task, tasks) {
    long beam = task % beams;
    const long first = task - beam;
    ROLLED
    for (long time = steps - 1; time >= 0; --time) {
      const long at = time * tasks.count + first + beam;
      out[out_offset + time * tasks.count + task] = ids[ids_offset + at];
      beam = load_one(parents + parents_offset + at);
      if (time > 0 && (beam < 0 || beam >= beams)) beam &= check_index(faults, beam, beams, -1).s0;
    }
  }
}
