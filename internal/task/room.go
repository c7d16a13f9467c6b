package task

// maxRoom is the most that a task keeps for the bytes of its calls.
const maxRoom = 16 << 10

// Room returns an empty buffer for so many bytes, which is valid until the call ends. It spares the heap what a step
// holds only for a moment.
func (c *Call) Room(size int) []byte {
	if size > maxRoom {
		return make([]byte, 0, size)
	}
	if size > cap(c.room)-len(c.room) {
		c.room = make([]byte, 0, min(2*cap(c.room)+size, maxRoom))
	}
	from := len(c.room)
	c.room = c.room[:from+size]
	return c.room[from : from : from+size]
}

// Copy is bytes.Clone into [Call.Room].
func (c *Call) Copy(b []byte) []byte {
	if b == nil {
		return nil
	}
	return append(c.Room(len(b)), b...)
}
