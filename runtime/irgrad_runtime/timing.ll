; A runtime that times each launch of another. timing.py lays out its words.
;
; Python is never called, so that a Ctrl-C cannot make a step skip a kernel.

; This function, the inner runtime, the clock, the watched words, their number, the rows, the room
; for rows, and the launches so far. A row holds two timespecs and then a copy of the watched words.
%Timer = type { ptr, ptr, i64, ptr, i64, ptr, i64, i64 }

declare i32 @clock_gettime(i32, ptr)
declare ptr @memcpy(ptr, ptr, i64)

define void @timed_launch(ptr %timer, ptr %kernel, ptr %arguments, i64 %tasks) {
entry:
  %fields = load %Timer, ptr %timer
  %inner = extractvalue %Timer %fields, 1
  %room = extractvalue %Timer %fields, 6
  %count = extractvalue %Timer %fields, 7
  %launch = load ptr, ptr %inner
  %count_at = getelementptr %Timer, ptr %timer, i64 0, i32 7
  %next = add i64 %count, 1
  store i64 %next, ptr %count_at
  %fits = icmp ult i64 %count, %room
  br i1 %fits, label %timed, label %untimed
timed:
  %clock_word = extractvalue %Timer %fields, 2
  %clock = trunc i64 %clock_word to i32
  %watched = extractvalue %Timer %fields, 3
  %words = extractvalue %Timer %fields, 4
  %rows = extractvalue %Timer %fields, 5
  %width = add i64 %words, 4
  %offset = mul i64 %count, %width
  %start = getelementptr i64, ptr %rows, i64 %offset
  %end = getelementptr i64, ptr %start, i64 2
  %copy = getelementptr i64, ptr %start, i64 4
  %bytes = mul i64 %words, 8
  call ptr @memcpy(ptr %copy, ptr %watched, i64 %bytes)
  call i32 @clock_gettime(i32 %clock, ptr %start)
  call void %launch(ptr %inner, ptr %kernel, ptr %arguments, i64 %tasks)
  call i32 @clock_gettime(i32 %clock, ptr %end)
  ret void
untimed:
  call void %launch(ptr %inner, ptr %kernel, ptr %arguments, i64 %tasks)
  ret void
}
