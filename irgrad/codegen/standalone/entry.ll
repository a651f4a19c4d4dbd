; The C functions of a model, which header.h declares. The package fills in what follows a dollar.
;
; All the memory of a call is cut from one block. A call writes nothing else, so when the block
; turns out to be too small it can simply start again with a larger one.

declare ptr @malloc(i64)
declare ptr @aligned_alloc(i64, i64)
declare void @free(ptr)
declare ptr @memset(ptr, i32, i64)
declare ptr @memmove(ptr, ptr, i64)
declare i32 @snprintf(ptr, i64, ptr, ...)

@no_workers = internal constant {ptr, i64} {ptr @launch, i64 1}

; Cuts more bytes from the block, or gives null. Either way they count as needed.
define internal ptr @take(ptr %work, i64 %bytes) {
  %memory = load ptr, ptr %work
  %size_at = getelementptr i8, ptr %work, i64 $size
  %size = load i64, ptr %size_at
  %needed_at = getelementptr i8, ptr %work, i64 $needed
  %used = load i64, ptr %needed_at
  %padded = add i64 %bytes, 63
  %needed = add i64 %used, %padded
  store i64 %needed, ptr %needed_at
  %base = ptrtoint ptr %memory to i64
  %start = add i64 %base, %used
  %beyond = add i64 %start, 63
  %aligned = and i64 %beyond, -64
  %address = inttoptr i64 %aligned to ptr
  %is_within = icmp ule i64 %needed, %size
  %has_block = icmp ne ptr %memory, null
  %fits = and i1 %is_within, %has_block
  %taken = select i1 %fits, ptr %address, ptr null
  ret ptr %taken
}

; The callback of a step with a frame. The context is the workspace, the frame and its first slot.
define internal i1 @serve(ptr %context, i64 %request) {
entry:
  %is_poll = icmp eq i64 %request, $poll
  br i1 %is_poll, label %done, label %reserve
reserve:
  %parts = load [3 x ptr], ptr %context
  %work = extractvalue [3 x ptr] %parts, 0
  %frame = extractvalue [3 x ptr] %parts, 1
  %slots = extractvalue [3 x ptr] %parts, 2
  %number = sub i64 $first_reserve, %request
  %slot = getelementptr [2 x i64], ptr %slots, i64 %number
  %capacity_at = getelementptr i64, ptr %slot, i64 1
  %capacity = load i64, ptr %capacity_at
  %wanted_at = getelementptr i64, ptr %frame, i64 $frame_bytes
  %wanted = load i64, ptr %wanted_at
  %double = shl i64 %capacity, 1
  %larger = call i64 @llvm.umax.i64(i64 %wanted, i64 %double)
  %new = call ptr @take(ptr %work, i64 %larger)
  %is_full = icmp eq ptr %new, null
  br i1 %is_full, label %full, label %move
full:
  ret i1 true
move:
  %old = load ptr, ptr %slot
  call ptr @memmove(ptr %new, ptr %old, i64 %capacity)
  store ptr %new, ptr %slot
  store i64 %larger, ptr %capacity_at
  br label %done
done:
  ret i1 false
}

define i32 @${name}_run(ptr %work, ptr %inputs, ptr %outputs) {
entry:
  %size_at = getelementptr i8, ptr %work, i64 $size
  %needed_at = getelementptr i8, ptr %work, i64 $needed
  %owns_at = getelementptr i8, ptr %work, i64 $owns_memory
  br label %try
try:
  store i64 0, ptr %needed_at
  %status = call i32 @attempt(ptr %work, ptr %inputs, ptr %outputs)
  %is_short = icmp eq i32 %status, $no_memory
  br i1 %is_short, label %short, label %done
short:
  %memory = load ptr, ptr %work
  %owns = load i64, ptr %owns_at
  %is_ours = icmp ne i64 %owns, 0
  %is_absent = icmp eq ptr %memory, null
  %may_grow = or i1 %is_ours, %is_absent
  br i1 %may_grow, label %grow, label %done
grow:
  %size = load i64, ptr %size_at
  %needed = load i64, ptr %needed_at
  %double = shl i64 %size, 1
  %larger = call i64 @llvm.umax.i64(i64 %needed, i64 %double)
  call void @${name}_release(ptr %work)
  %block = call ptr @malloc(i64 %larger)
  %has_failed = icmp eq ptr %block, null
  br i1 %has_failed, label %done, label %keep
keep:
  store ptr %block, ptr %work
  store i64 %larger, ptr %size_at
  store i64 1, ptr %owns_at
  br label %try
done:
  ret i32 %status
}

define void @${name}_release(ptr %work) {
  %owns_at = getelementptr i8, ptr %work, i64 $owns_memory
  %owns = load i64, ptr %owns_at
  %is_ours = icmp ne i64 %owns, 0
  br i1 %is_ours, label %free, label %done
free:
  %memory = load ptr, ptr %work
  call void @free(ptr %memory)
  store [2 x i64] zeroinitializer, ptr %work
  store i64 0, ptr %owns_at
  br label %done
done:
  ret void
}

define ptr @${name}_pool_new(i32 %count) {
  %threads = sext i32 %count to i64
  %workers = sub i64 %threads, 1
  %is_sound = icmp ult i64 %workers, $max_threads
  br i1 %is_sound, label %allocate, label %none
allocate:
  %slots = mul i64 %threads, $line
  %bytes = add i64 %slots, $slots
  %pool = call ptr @aligned_alloc(i64 $line, i64 %bytes)
  %has_failed = icmp eq ptr %pool, null
  br i1 %has_failed, label %none, label %fill
fill:
  call ptr @memset(ptr %pool, i32 0, i64 %bytes)
  store ptr @launch, ptr %pool
  %threads_at = getelementptr i8, ptr %pool, i64 $threads
  store i64 %threads, ptr %threads_at
  ret ptr %pool
none:
  ret ptr null
}

define void @${name}_pool_free(ptr %pool) {
  %is_absent = icmp eq ptr %pool, null
  br i1 %is_absent, label %done, label %free
free:
  call void @stop(ptr %pool)
  call void @free(ptr %pool)
  br label %done
done:
  ret void
}
