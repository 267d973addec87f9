; An XLA FFI handler that runs a tile function over a batch, on XLA's own thread pool.
; cpu.py fills in the $$names, and cpu_copies.py adds @copy_in and @copy_out.

; The structs of xla/ffi/api/c_api.h, versions 0.3 and 0.4. Each starts with its size.
%Extension = type {i64, i32, ptr, ptr}                 ; type, next, metadata
%Metadata = type {i64, {i64, ptr, i32, i32}, i32}      ; version, traits
%Buffer = type {i64, ptr, i32, ptr}                    ; extension, dtype, data
%List = type {i64, ptr, i64, ptr, ptr}                 ; extension, count, types, buffers
%Frame = type {i64, ptr, ptr, ptr, i32, %List, %List}  ; extension, api, context, stage, args, results
%Api = type {i64, ptr, [3 x i64], ptr, [12 x ptr]}     ; extension, version, internals, functions
%Schedule = type {i64, ptr, ptr, ptr, ptr}             ; extension, context, task, data
%Destroy = type {i64, ptr, ptr}                        ; extension, error

; On the heap, and freed by its last owner: a helper may start after the call has returned.
; The next item to take, items finished, owners, scratch slots taken, and the buffers' addresses.
%Job = type {i64, i64, i32, i32, [$buffers x ptr]}

@tile = global ptr null                                ; set once the tile function is loaded

declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @sched_yield()

define ptr @handler(ptr %frame) {
entry:
  %schedule = alloca %Schedule
  %destroy = alloca %Destroy
  %extension.at = getelementptr %Frame, ptr %frame, i32 0, i32 1
  %extension = load ptr, ptr %extension.at
  %plain = icmp eq ptr %extension, null
  br i1 %plain, label %prepare, label %inspect
inspect:
  %type.at = getelementptr %Extension, ptr %extension, i32 0, i32 1
  %type = load i32, ptr %type.at
  %asks.version = icmp eq i32 %type, 1
  br i1 %asks.version, label %describe, label %prepare
describe:
  %metadata.at = getelementptr %Extension, ptr %extension, i32 0, i32 3
  %metadata = load ptr, ptr %metadata.at
  %version.at = getelementptr %Metadata, ptr %metadata, i32 0, i32 1
  store {i64, ptr, i32, i32} {i64 24, ptr null, i32 0, i32 3}, ptr %version.at
  %traits.at = getelementptr %Metadata, ptr %metadata, i32 0, i32 2
  store i32 0, ptr %traits.at
  ret ptr null

prepare:
  %job.end = getelementptr %Job, ptr null, i32 1
  %job.size = ptrtoint ptr %job.end to i64
  %job = call ptr @malloc(i64 %job.size)
  store {i64, i64, i32, i32} {i64 0, i64 0, i32 $workers, i32 0}, ptr %job
  %args.at = getelementptr %Frame, ptr %frame, i32 0, i32 5
  %results.at = getelementptr %Frame, ptr %frame, i32 0, i32 6
  %first.arg = getelementptr %Job, ptr %job, i32 0, i32 4
  %first.result = call ptr @addresses(ptr %args.at, ptr %first.arg)
  call ptr @addresses(ptr %results.at, ptr %first.result)
  br label %recruit

recruit:
  %recruited = phi i32 [1, %prepare], [%one.more, %ask], [%one.more, %refused]
  %enough = icmp uge i32 %recruited, $workers
  br i1 %enough, label %join.in, label %ask
ask:
  %one.more = add i32 %recruited, 1
  %api.at = getelementptr %Frame, ptr %frame, i32 0, i32 2
  %api = load ptr, ptr %api.at
  %context.at = getelementptr %Frame, ptr %frame, i32 0, i32 3
  %context = load ptr, ptr %context.at
  %request.0 = insertvalue %Schedule {i64 40, ptr null, ptr null, ptr @helper, ptr null}, ptr %context, 2
  %request = insertvalue %Schedule %request.0, ptr %job, 4
  store %Schedule %request, ptr %schedule
  %thread.pool.schedule.at = getelementptr %Api, ptr %api, i32 0, i32 4, i32 11
  %thread.pool.schedule = load ptr, ptr %thread.pool.schedule.at
  %error = call ptr %thread.pool.schedule(ptr %schedule)
  %accepted = icmp eq ptr %error, null
  br i1 %accepted, label %recruit, label %refused
refused:                                               ; no pool: this thread does that share too
  %discard = insertvalue %Destroy {i64 24, ptr null, ptr null}, ptr %error, 2
  store %Destroy %discard, ptr %destroy
  %error.destroy.at = getelementptr %Api, ptr %api, i32 0, i32 4, i32 2
  %error.destroy = load ptr, ptr %error.destroy.at
  call void %error.destroy(ptr %destroy)
  call void @release(ptr %job)
  br label %recruit

join.in:
  call void @work(ptr %job)
  br label %check
check:                                                 ; waits only for helpers that hold items
  %finished.at = getelementptr %Job, ptr %job, i32 0, i32 1
  %finished = load atomic i64, ptr %finished.at acquire, align 8
  %complete = icmp eq i64 %finished, $items
  br i1 %complete, label %done, label %wait
wait:
  call i32 @sched_yield()
  br label %check
done:
  call void @release(ptr %job)
  ret ptr null
}

; Write the data pointer of each buffer in a list, and return the place after the last.
define internal ptr @addresses(ptr %list, ptr %out) {
entry:
  %count.at = getelementptr %List, ptr %list, i32 0, i32 2
  %count = load i64, ptr %count.at
  %buffers.at = getelementptr %List, ptr %list, i32 0, i32 4
  %buffers = load ptr, ptr %buffers.at
  br label %test
test:
  %i = phi i64 [0, %entry], [%next, %copy]
  %place = getelementptr ptr, ptr %out, i64 %i
  %more = icmp ult i64 %i, %count
  br i1 %more, label %copy, label %done
copy:
  %buffer.at = getelementptr ptr, ptr %buffers, i64 %i
  %buffer = load ptr, ptr %buffer.at
  %data.at = getelementptr %Buffer, ptr %buffer, i32 0, i32 3
  %data = load ptr, ptr %data.at
  store ptr %data, ptr %place
  %next = add i64 %i, 1
  br label %test
done:
  ret ptr %place
}

define internal void @helper(ptr %job) {
  call void @work(ptr %job)
  call void @release(ptr %job)
  ret void
}

define internal void @release(ptr %job) {
  %owners.at = getelementptr %Job, ptr %job, i32 0, i32 2
  %owners = atomicrmw sub ptr %owners.at, i32 1 acq_rel
  %last = icmp eq i32 %owners, 1
  br i1 %last, label %free, label %done
free:
  call void @free(ptr %job)
  br label %done
done:
  ret void
}

; Take an item for each idle lane, run the tile, hand back the lanes that have finished, repeat.
; When too few items are left, idle lanes repeat the last one, so no lane ever holds garbage.
define internal void @work(ptr %job) noinline {
entry:
  %items = alloca [$lanes x i64]
  %buffers = getelementptr %Job, ptr %job, i32 0, i32 4
  %slots.at = getelementptr %Job, ptr %job, i32 0, i32 3
  %slot = atomicrmw add ptr %slots.at, i32 1 monotonic
  %arena.at = getelementptr %Job, ptr %job, i32 0, i32 4, i32 $scratch_buffer
  %arena = load ptr, ptr %arena.at
  %arena.past = getelementptr i8, ptr %arena, i64 63
  %arena.aligned = call ptr @llvm.ptrmask(ptr %arena.past, i64 -64)
  %scratch = getelementptr [$scratch_size x i8], ptr %arena.aligned, i32 %slot
  br label %take

take:
  %running = phi i32 [0, %entry], [%still.running, %hand.back]
  %taken = phi i64 [0, %entry], [%taken.now, %hand.back]
  %idle = xor i32 %running, $all_lanes
  %idle.count = call i32 @llvm.ctpop(i32 %idle)
  %wanted = zext i32 %idle.count to i64
  %first = atomicrmw add ptr %job, i64 %wanted monotonic
  %left = call i64 @llvm.usub.sat(i64 $items, i64 %first)
  %got = call i64 @llvm.umin(i64 %left, i64 %wanted)
  %taken.now = add i64 %taken, %got
  %none = icmp eq i64 %got, 0
  %fresh = select i1 %none, i32 0, i32 %idle
  %held = or i32 %running, %fresh
  %empty = icmp eq i32 %held, 0
  %many = icmp ugt i32 %idle.count, $squares_at
  %in.squares = select i1 %none, i1 false, i1 %many
  br i1 %empty, label %done, label %fill

fill:
  %unfilled = phi i32 [%fresh, %take], [%unfilled.next, %fill.lane]
  %candidate = phi i64 [%first, %take], [%candidate.next, %fill.lane]
  %filled = icmp eq i32 %unfilled, 0
  br i1 %filled, label %fill.rest, label %fill.lane
fill.lane:
  %in.lane = call i32 @llvm.cttz(i32 %unfilled, i1 true)
  %in.item = call i64 @llvm.umin(i64 %candidate, i64 $last_item)
  %in.item.at = getelementptr i64, ptr %items, i32 %in.lane
  store i64 %in.item, ptr %in.item.at
  call void @copy_in(ptr %scratch, ptr %buffers, i64 %in.item, i32 %in.lane, i1 %in.squares)
  %in.bit = shl i32 1, %in.lane
  %unfilled.next = xor i32 %unfilled, %in.bit
  %candidate.next = add i64 %candidate, 1
  br label %fill
fill.rest:
  br i1 %in.squares, label %fill.squares, label %run
fill.squares:                                          ; a running lane gets again what it has
  call void @copy_in.squares(ptr %scratch, ptr %buffers, ptr %items)
  br label %run

run:
  %can.refill = icmp ugt i64 %left, %wanted
  %stop.at = select i1 %can.refill, i32 $refill_at, i32 0
  %tile = load ptr, ptr @tile
  %still.running = call i32 %tile(ptr %scratch, ptr %buffers, i32 %fresh, i32 %stop.at)
  %ended = xor i32 %held, %still.running
  %out.squares = icmp eq i32 %ended, $all_lanes
  br i1 %out.squares, label %save.squares, label %hand.back
save.squares:
  call void @copy_out.squares(ptr %scratch, ptr %buffers, ptr %items)
  br label %hand.back

hand.back:
  %unsaved = phi i32 [%ended, %run], [%ended, %save.squares], [%unsaved.next, %save.lane]
  %saved = icmp eq i32 %unsaved, 0
  br i1 %saved, label %take, label %save.lane
save.lane:
  %out.lane = call i32 @llvm.cttz(i32 %unsaved, i1 true)
  %out.item.at = getelementptr i64, ptr %items, i32 %out.lane
  %out.item = load i64, ptr %out.item.at
  call void @copy_out(ptr %scratch, ptr %buffers, i64 %out.item, i32 %out.lane, i1 %out.squares)
  %out.bit = shl i32 1, %out.lane
  %unsaved.next = xor i32 %unsaved, %out.bit
  br label %hand.back

done:
  %finished.at = getelementptr %Job, ptr %job, i32 0, i32 1
  atomicrmw add ptr %finished.at, i64 %taken release
  ret void
}
