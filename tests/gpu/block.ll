; Runs the blocks of a wave on the CPU, with a stack for each thread.
;
; A thread runs until it must wait. A warp runs until all its threads are at a barrier, and only
; then does the next warp start, so a missing barrier gives a wrong result. The last block goes
; first, so a member that needs an earlier one of its own wave does too.

@shared = internal global [$shared_bytes x i8] zeroinitializer, align 64
@offers = internal global [$threads x i32] zeroinitializer
@waits = internal global [$threads x i8] zeroinitializer ; 0: done, 1: barrier, 2: exchange
@thread = internal global i32 0
@block = internal global i32 0
@arguments = internal global ptr null
@stacks = internal global ptr null

define internal ptr @context(i32 %thread) {
  %stacks = load ptr, ptr @stacks
  %own = getelementptr [$stack_bytes x i8], ptr %stacks, i32 %thread
  ret ptr %own
}

define internal void @wait(i8 %reason) {
  %thread = load i32, ptr @thread
  %place = getelementptr i8, ptr @waits, i32 %thread
  store i8 %reason, ptr %place
  %own = call ptr @context(i32 %thread)
  %scheduler = call ptr @context(i32 $threads)
  call i32 @swapcontext(ptr %own, ptr %scheduler)
  ret void
}

define internal void @life() {
  %arguments = load ptr, ptr @arguments
  call void @call_wave(ptr %arguments)
  call void @wait(i8 0)
  unreachable
}

; Resumes `count` threads from `first`. Gives what they all wait for, or -1 if they disagree.
define internal i8 @resume(i32 %first, i32 %count) {
entry:
  %end = add i32 %first, %count
  %scheduler = call ptr @context(i32 $threads)
  %leader = getelementptr i8, ptr @waits, i32 %first
  br label %next
next:
  %thread = phi i32 [%first, %entry], [%following, %next]
  %agreed = phi i1 [true, %entry], [%agrees, %next]
  store i32 %thread, ptr @thread
  %own = call ptr @context(i32 %thread)
  call i32 @swapcontext(ptr %scheduler, ptr %own)
  %place = getelementptr i8, ptr @waits, i32 %thread
  %reason = load i8, ptr %place
  %expected = load i8, ptr %leader
  %same = icmp eq i8 %reason, %expected
  %agrees = and i1 %agreed, %same
  %following = add i32 %thread, 1
  %more = icmp ult i32 %following, %end
  br i1 %more, label %next, label %done
done:
  %result = select i1 %agrees, i8 %reason, i8 -1
  ret i8 %result
}

define internal i1 @run_together() {
entry:
  br label %create
create:
  %thread = phi i32 [0, %entry], [%following, %create]
  %own = call ptr @context(i32 %thread)
  call i32 @getcontext(ptr %own)
  ; In Linux's ucontext_t, the stack's start is at byte 16 and its size at byte 32.
  %stack = getelementptr i8, ptr %own, i32 8192
  %start_at = getelementptr i8, ptr %own, i32 16
  store ptr %stack, ptr %start_at
  %size_at = getelementptr i8, ptr %own, i32 32
  %size = sub i64 $stack_bytes, 8192
  store i64 %size, ptr %size_at
  call void (ptr, ptr, i32, ...) @makecontext(ptr %own, ptr @life, i32 0)
  %following = add i32 %thread, 1
  %more = icmp ult i32 %following, $threads
  br i1 %more, label %create, label %warp
warp:
  %first = phi i32 [0, %create], [%first, %warp], [%next_first, %check]
  %reason = call i8 @resume(i32 %first, i32 32)
  switch i8 %reason, label %settled [i8 2, label %warp i8 -1, label %diverged]
settled:
  %expected = load i8, ptr @waits
  %same = icmp eq i8 %reason, %expected
  br i1 %same, label %check, label %diverged
check:
  %end = add i32 %first, 32
  %next_first = urem i32 %end, $threads
  %is_last = icmp eq i32 %next_first, 0
  %is_done = icmp eq i8 %reason, 0
  %is_over = and i1 %is_last, %is_done
  br i1 %is_over, label %done, label %warp
diverged:
  ret i1 false
done:
  ret i1 true
}

define internal i1 @run_apart() {
entry:
  %arguments = load ptr, ptr @arguments
  br label %next
next:
  %thread = phi i32 [0, %entry], [%following, %next]
  store i32 %thread, ptr @thread
  call void @call_wave(ptr %arguments)
  %following = add i32 %thread, 1
  %more = icmp ult i32 %following, $threads
  br i1 %more, label %next, label %done
done:
  ret i1 true
}

; Gives whether the threads of each block agreed on every barrier and exchange.
define i32 @run(i32 %blocks, ptr %arguments, ptr %stacks) {
entry:
  store ptr %arguments, ptr @arguments
  store ptr %stacks, ptr @stacks
  br label %next
next:
  %left = phi i32 [%blocks, %entry], [%block, %next]
  %block = sub i32 %left, 1
  store i32 %block, ptr @block
  call ptr @memset(ptr @shared, i32 255, i64 $shared_bytes)
  %agreed = call i1 @run_$how()
  %more = icmp ne i32 %block, 0
  %goes_on = and i1 %agreed, %more
  br i1 %goes_on, label %next, label %done
done:
  %result = zext i1 %agreed to i32
  ret i32 %result
}

define internal i32 @thread_index() {
  %thread = load i32, ptr @thread
  ret i32 %thread
}

define internal i32 @block_index() {
  %block = load i32, ptr @block
  ret i32 %block
}

define internal i64 @nanoseconds() {
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 1, ptr %time)
  %seconds = load i64, ptr %time
  %rest_at = getelementptr i64, ptr %time, i32 1
  %rest = load i64, ptr %rest_at
  %whole = mul i64 %seconds, 1000000000
  %total = add i64 %whole, %rest
  ret i64 %total
}

define internal ptr @shared_memory() {
  ret ptr @shared
}

define internal void @barrier() {
  call void @wait(i8 1)
  ret void
}

define internal i32 @exchange(i32 %value, i32 %distance) {
  %thread = load i32, ptr @thread
  %own = getelementptr i32, ptr @offers, i32 %thread
  store i32 %value, ptr %own
  call void @wait(i8 2)
  %partner = xor i32 %thread, %distance
  %theirs = getelementptr i32, ptr @offers, i32 %partner
  %taken = load i32, ptr %theirs
  call void @wait(i8 2)
  ret i32 %taken
}

define internal void @host_fence() {
  ret void
}

define internal void @await_turn() {
  ret void
}

declare i32 @getcontext(ptr)
declare i32 @swapcontext(ptr, ptr)
declare void @makecontext(ptr, ptr, i32, ...)
declare i32 @clock_gettime(i32, ptr)
declare ptr @memset(ptr, i32, i64)
attributes #0 = { nounwind }
