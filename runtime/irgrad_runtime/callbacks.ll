; How a step that calls back into Python is entered, and how it calls back.
; An exception stays set on the calling thread, and ctypes raises it once the step has returned.

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyObject_CallOneArg(ptr, ptr)
declare void @Py_DecRef(ptr)

define i64 @call_without_gil(ptr %call_step, ptr %step, ptr %runtime, ptr %tuple) {
  %thread = call ptr @PyEval_SaveThread()
  %status = call i64 %call_step(ptr %step, ptr %runtime, ptr %tuple)
  call void @PyEval_RestoreThread(ptr %thread)
  ret i64 %status
}

define i1 @call_python(ptr %function, i64 %request) {
entry:
  %state = call i32 @PyGILState_Ensure()
  %number = call ptr @PyLong_FromLongLong(i64 %request)
  %has_number = icmp ne ptr %number, null
  br i1 %has_number, label %call, label %done
call:
  %returned = call ptr @PyObject_CallOneArg(ptr %function, ptr %number)
  br label %done
done:
  %result = phi ptr [null, %entry], [%returned, %call]
  call void @Py_DecRef(ptr %number)
  call void @Py_DecRef(ptr %result)
  call void @PyGILState_Release(i32 %state)
  %failed = icmp eq ptr %result, null
  ret i1 %failed
}
