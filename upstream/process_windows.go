package upstream

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// group is a job object. Its processes are killed when its one handle closes, as
// that does however the gateway ends.
type group windows.Handle

// resumeProcess takes the place of ResumeThread, since os/exec keeps no handle of the thread.
var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

func startGroup(cmd *exec.Cmd) (group, error) {
	// It is suspended until it is in the job, so that it starts nothing outside. And it
	// does not share the gateway's console, whose Ctrl-C must leave it time to finish its calls.
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP}
	if err := wrapBatch(cmd); err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	var g group
	var err error
	gone := cmd.Process.WithHandle(func(process uintptr) { g, err = resumeInJob(process) })
	if err = errors.Join(gone, err); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	return g, err
}

func resumeInJob(process uintptr) (group, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, os.NewSyscallError("CreateJobObject", err)
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	var pinned runtime.Pinner // the wrapper takes the address as a number, so it must not move
	pinned.Pin(&limits)
	defer pinned.Unpin()
	if _, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		err = os.NewSyscallError("SetInformationJobObject", err)
	} else if err = windows.AssignProcessToJobObject(job, windows.Handle(process)); err != nil {
		err = os.NewSyscallError("AssignProcessToJobObject", err)
	} else if status, _, _ := resumeProcess.Call(process); windows.NTStatus(status) != windows.STATUS_SUCCESS {
		err = os.NewSyscallError("NtResumeProcess", windows.NTStatus(status))
	}
	if err != nil {
		group(job).end()
		return 0, err
	}
	return group(job), nil
}

// end kills what is left of the group. Windows has no signal that asks it to exit.
func (g group) end() { _ = windows.CloseHandle(windows.Handle(g)) }

// inputPipe returns a pipe whose writing end takes a deadline. That needs overlapped
// I/O, which only a named pipe has. The reading end is an ordinary one, as programs expect.
func inputPipe() (r, w *os.File, _ error) {
	const bufferSize = 64 << 10
	name := `\\.\pipe\mcp-gateway-` + rand.Text()
	// With one instance, the open below fails if anyone else has connected.
	handle, err := windows.CreateNamedPipe(windows.StringToUTF16Ptr(name),
		windows.PIPE_ACCESS_OUTBOUND|windows.FILE_FLAG_OVERLAPPED|windows.FILE_FLAG_FIRST_PIPE_INSTANCE,
		windows.PIPE_TYPE_BYTE|windows.PIPE_REJECT_REMOTE_CLIENTS, 1, bufferSize, bufferSize, 0, nil)
	if err != nil {
		return nil, nil, os.NewSyscallError("CreateNamedPipe", err)
	}
	w = os.NewFile(uintptr(handle), "stdin")
	// Node.js sets the mode of a pipe that it is given, which takes the second right.
	handle, err = windows.CreateFile(windows.StringToUTF16Ptr(name), windows.GENERIC_READ|windows.FILE_WRITE_ATTRIBUTES, 0, nil, windows.OPEN_EXISTING, 0, 0)
	if err != nil {
		closeAll(w)
		return nil, nil, os.NewSyscallError("CreateFile", err)
	}
	return os.NewFile(uintptr(handle), name), w, nil
}

// unread cannot tell from the writing end of a pipe here.
func unread(*os.File) int { return 0 }
