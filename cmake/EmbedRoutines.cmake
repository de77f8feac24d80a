# Script: writes OUTPUT, the table that lib/kernels/routine_table.h declares, from the binary FILES.
set(rows)
foreach(file IN LISTS FILES)
  cmake_path(GET file STEM LAST_ONLY name)
  file(SIZE ${file} bytes)
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" code "${hex}")
  string(APPEND rows "    {\"${name}\", \"${code}\", ${bytes}},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"lib/kernels/routine_table.h\"
const nopal::kernels::BuiltRoutine nopal::kernels::built_routines[] = {\n${rows}    {}};\n")
