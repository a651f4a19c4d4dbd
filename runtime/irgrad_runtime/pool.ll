; The thread pool, and the entry from Python. pool.py lays out the pool and fills in the $names.
;
; A job's tasks are dealt out to the threads in equal runs, so a thread meets the same rows in one
; kernel after another. A slot holds a run as (next << 32 | end). Its owner takes from the front,
; and a thread with nothing left takes from the back of another's. A job cannot end while a thread
; holds one of its tasks, so the kernel is read after the claim, and nobody waits for an idle thread.

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()

; Calls a step on the data of a tuple of NumPy arrays. It touches no reference count.
define i64 @call_step(ptr %step, ptr %runtime, ptr %tuple) {
entry:
  %size_at = getelementptr i8, ptr %tuple, i64 $object_header
  %size = load i64, ptr %size_at
  %items = getelementptr i8, ptr %tuple, i64 $tuple_header
  %buffers = alloca ptr, i64 %size
  br label %gather
gather:
  %at = phi i64 [0, %entry], [%next, %gather]
  %item_at = getelementptr ptr, ptr %items, i64 %at
  %array = load ptr, ptr %item_at
  %data_at = getelementptr i8, ptr %array, i64 $object_header
  %data = load ptr, ptr %data_at
  %buffer_at = getelementptr ptr, ptr %buffers, i64 %at
  store ptr %data, ptr %buffer_at
  %next = add i64 %at, 1
  %more = icmp ult i64 %next, %size
  br i1 %more, label %gather, label %run
run:
  %status = call i64 %step(ptr %runtime, ptr %buffers)
  ret i64 %status
}

; One turn of a spinning wait. Now and then it lets another process have the core.
define internal void @relax(i64 %turn) {
  $pause
  %low = and i64 %turn, 127
  %is_due = icmp eq i64 %low, 127
  br i1 %is_due, label %yield, label %done
yield:
  call i32 @sched_yield()
  br label %done
done:
  ret void
}

define internal ptr @slot(ptr %pool, i64 %thread) {
  %slots = getelementptr i8, ptr %pool, i64 $slots
  %slot = getelementptr [$line x i8], ptr %slots, i64 %thread
  ret ptr %slot
}

; Runs the tasks of one slot until it is empty, and reports them as done.
define internal void @drain(ptr %pool, ptr %slot, i1 %is_own) {
entry:
  br label %look
look:
  %count = phi i64 [0, %entry], [%count, %claim], [%more, %run]
  %word = load atomic i64, ptr %slot monotonic, align 8
  %first = lshr i64 %word, 32
  %end = and i64 %word, 4294967295
  %has_task = icmp ult i64 %first, %end
  br i1 %has_task, label %claim, label %empty
claim:
  %change = select i1 %is_own, i64 4294967296, i64 -1
  %claimed = add i64 %word, %change
  %swap = cmpxchg ptr %slot, i64 %word, i64 %claimed acquire monotonic
  %won = extractvalue {i64, i1} %swap, 1
  br i1 %won, label %run, label %look
run:
  %last = sub i64 %end, 1
  %task = select i1 %is_own, i64 %first, i64 %last
  %kernel_at = getelementptr i8, ptr %pool, i64 $kernel
  %kernel = load ptr, ptr %kernel_at
  %arguments_at = getelementptr i8, ptr %pool, i64 $arguments
  %arguments = load ptr, ptr %arguments_at
  call void %kernel(ptr %arguments, i64 %task)
  %more = add i64 %count, 1
  br label %look
empty:
  %ran = icmp ne i64 %count, 0
  br i1 %ran, label %report, label %done
report:
  %finished = getelementptr i8, ptr %pool, i64 $finished
  atomicrmw add ptr %finished, i64 %count release
  br label %done
done:
  ret void
}

define internal void @help(ptr %pool, i64 %own) {
entry:
  %threads_at = getelementptr i8, ptr %pool, i64 $threads
  %threads = load i64, ptr %threads_at
  br label %visit
visit:
  %thread = phi i64 [%own, %entry], [%next, %visit]
  %slot = call ptr @slot(ptr %pool, i64 %thread)
  %is_own = icmp eq i64 %thread, %own
  call void @drain(ptr %pool, ptr %slot, i1 %is_own)
  %after = add i64 %thread, 1
  %wraps = icmp eq i64 %after, %threads
  %next = select i1 %wraps, i64 0, i64 %after
  %is_round = icmp eq i64 %next, %own
  br i1 %is_round, label %done, label %visit
done:
  ret void
}

define internal ptr @work(ptr %pool) {
entry:
  %workers = getelementptr i8, ptr %pool, i64 $workers
  %stops = getelementptr i8, ptr %pool, i64 $stops
  %epoch = getelementptr i8, ptr %pool, i64 $epoch
  %sleepers = getelementptr i8, ptr %pool, i64 $sleepers
  %mutex = getelementptr i8, ptr %pool, i64 $mutex
  %condition = getelementptr i8, ptr %pool, i64 $condition
  %earlier = atomicrmw add ptr %workers, i64 1 monotonic
  %own = add i64 %earlier, 1
  br label %job
job:
  %seen = load atomic i64, ptr %epoch acquire, align 8
  %stopped = load atomic i64, ptr %stops monotonic, align 8
  %goes_on = icmp eq i64 %stopped, 0
  br i1 %goes_on, label %help, label %done
done:
  ret ptr null
help:
  call void @help(ptr %pool, i64 %own)
  br label %spin
spin:
  %turn = phi i64 [0, %help], [%next, %idle]
  %now = load atomic i64, ptr %epoch monotonic, align 8
  %is_idle = icmp eq i64 %now, %seen
  br i1 %is_idle, label %idle, label %job
idle:
  call void @relax(i64 %turn)
  %next = add i64 %turn, 1
  %is_patient = icmp ult i64 %next, $patience
  br i1 %is_patient, label %spin, label %retire
retire:
  call i32 @pthread_mutex_lock(ptr %mutex)
  atomicrmw add ptr %sleepers, i64 1 seq_cst
  br label %check
check:
  %later = load atomic i64, ptr %epoch seq_cst, align 8
  %is_still_idle = icmp eq i64 %later, %seen
  br i1 %is_still_idle, label %sleep, label %wake
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  br label %check
wake:
  atomicrmw sub ptr %sleepers, i64 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %job
}

; A worker that cannot be created costs only time: the others take its tasks.
define internal void @start(ptr %pool, i64 %threads) {
entry:
  %handle_at = alloca i64
  %attributes = alloca [$line x i8], align 16
  %mutex = getelementptr i8, ptr %pool, i64 $mutex
  %condition = getelementptr i8, ptr %pool, i64 $condition
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 $stack_bytes)
  br label %create
create:
  %count = phi i64 [1, %entry], [%next, %create]
  %error = call i32 @pthread_create(ptr %handle_at, ptr %attributes, ptr @work, ptr %pool)
  %has_failed = icmp ne i32 %error, 0
  %given = load i64, ptr %handle_at
  %handle = select i1 %has_failed, i64 0, i64 %given
  %slot = call ptr @slot(ptr %pool, i64 %count)
  %kept_at = getelementptr i64, ptr %slot, i64 1
  store i64 %handle, ptr %kept_at
  %next = add i64 %count, 1
  %more = icmp ult i64 %next, %threads
  br i1 %more, label %create, label %done
done:
  call i32 @pthread_attr_destroy(ptr %attributes)
  ret void
}

; Sends every worker to look for a job.
define internal void @announce(ptr %pool) {
  %epoch = getelementptr i8, ptr %pool, i64 $epoch
  atomicrmw add ptr %epoch, i64 1 seq_cst
  %sleepers = getelementptr i8, ptr %pool, i64 $sleepers
  %asleep = load atomic i64, ptr %sleepers seq_cst, align 8
  %all_awake = icmp eq i64 %asleep, 0
  br i1 %all_awake, label %done, label %wake
wake:
  %mutex = getelementptr i8, ptr %pool, i64 $mutex
  %condition = getelementptr i8, ptr %pool, i64 $condition
  call i32 @pthread_mutex_lock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %condition)
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %done
done:
  ret void
}

; Ends the workers of an idle pool. The second word of a slot is a worker's handle, or 0.
define internal void @stop(ptr %pool) {
entry:
  %stops = getelementptr i8, ptr %pool, i64 $stops
  store atomic i64 1, ptr %stops monotonic, align 8
  call void @announce(ptr %pool)
  %threads_at = getelementptr i8, ptr %pool, i64 $threads
  %threads = load i64, ptr %threads_at
  br label %visit
visit:
  %thread = phi i64 [0, %entry], [%next, %onward]
  %slot = call ptr @slot(ptr %pool, i64 %thread)
  %handle_at = getelementptr i64, ptr %slot, i64 1
  %handle = load i64, ptr %handle_at
  %is_absent = icmp eq i64 %handle, 0
  br i1 %is_absent, label %onward, label %join
join:
  call i32 @pthread_join(i64 %handle, ptr null)
  br label %onward
onward:
  %next = add i64 %thread, 1
  %more = icmp ult i64 %next, %threads
  br i1 %more, label %visit, label %done
done:
  ret void
}

define void @launch(ptr %pool, ptr %kernel, ptr %arguments, i64 %tasks) {
entry:
  ; In a loop of tiny kernels, even saving registers would show.
  %is_single = icmp eq i64 %tasks, 1
  br i1 %is_single, label %single, label %several
single:
  tail call void %kernel(ptr %arguments, i64 0)
  ret void
several:
  tail call void @launch_several(ptr %pool, ptr %kernel, ptr %arguments, i64 %tasks)
  ret void
}

; Runs the tasks on the calling thread alone if there is no other, or if another caller has the pool.
define internal void @launch_several(ptr %pool, ptr %kernel, ptr %arguments, i64 %tasks) noinline {
entry:
  %threads_at = getelementptr i8, ptr %pool, i64 $threads
  %threads = load i64, ptr %threads_at
  %beyond_two = sub i64 %tasks, 2
  %is_divisible = icmp ult i64 %beyond_two, 2147483648
  %has_workers = icmp ugt i64 %threads, 1
  %is_parallel = and i1 %is_divisible, %has_workers
  br i1 %is_parallel, label %lock, label %alone
alone:
  %task = phi i64 [0, %entry], [0, %lock], [%next_task, %run]
  %has_task = icmp slt i64 %task, %tasks
  br i1 %has_task, label %run, label %done
run:
  call void %kernel(ptr %arguments, i64 %task)
  %next_task = add i64 %task, 1
  br label %alone
lock:
  %busy = getelementptr i8, ptr %pool, i64 $busy
  %was_busy = atomicrmw xchg ptr %busy, i64 1 acquire
  %is_ours = icmp eq i64 %was_busy, 0
  br i1 %is_ours, label %own, label %alone
own:
  %epoch = getelementptr i8, ptr %pool, i64 $epoch
  %jobs = load atomic i64, ptr %epoch monotonic, align 8
  %is_first = icmp eq i64 %jobs, 0
  br i1 %is_first, label %start, label %publish
start:
  call void @start(ptr %pool, i64 %threads)
  br label %publish
publish:
  %kernel_at = getelementptr i8, ptr %pool, i64 $kernel
  store ptr %kernel, ptr %kernel_at
  %arguments_at = getelementptr i8, ptr %pool, i64 $arguments
  store ptr %arguments, ptr %arguments_at
  %finished = getelementptr i8, ptr %pool, i64 $finished
  store atomic i64 0, ptr %finished monotonic, align 8
  br label %deal
deal:
  %thread = phi i64 [0, %publish], [%next_thread, %deal]
  %first = phi i64 [0, %publish], [%end, %deal]
  %next_thread = add i64 %thread, 1
  %share = mul i64 %tasks, %next_thread
  %below = sub i64 %share, 1
  %last = udiv i64 %below, %threads
  %end = add i64 %last, 1
  %high = shl i64 %first, 32
  %word = or i64 %high, %end
  %slot = call ptr @slot(ptr %pool, i64 %thread)
  store atomic i64 %word, ptr %slot release, align 8
  %is_dealt = icmp eq i64 %next_thread, %threads
  br i1 %is_dealt, label %help, label %deal
help:
  call void @announce(ptr %pool)
  call void @help(ptr %pool, i64 0)
  br label %wait
wait:
  %turn = phi i64 [0, %help], [%next_turn, %idle]
  %count = load atomic i64, ptr %finished acquire, align 8
  %is_finished = icmp eq i64 %count, %tasks
  br i1 %is_finished, label %unlock, label %idle
idle:
  call void @relax(i64 %turn)
  %next_turn = add i64 %turn, 1
  br label %wait
unlock:
  store atomic i64 0, ptr %busy release, align 8
  br label %done
done:
  ret void
}
