// OUTLINED opens a kernel whose body PoCL should compile only once: see OUTLINE. `kind` is KERNEL or the like, and
// `arguments` are the names of the `parameters`. Only the body itself may ask for its group, by launch_group().

#if CPU_STYLE
#define OUTLINED(kind, name, parameters, arguments)                                      \
  OUTLINE void run_item(long item_, parameters);                                         \
  kind name(parameters) { run_item(get_group_id(0) + get_global_offset(0), arguments); } \
  OUTLINE void run_item(long item_, parameters)
#define launch_group() item_
#else
#define OUTLINED(kind, name, parameters, arguments) kind name(parameters)
#define launch_group() (get_group_id(0) + get_global_offset(0))
#endif
