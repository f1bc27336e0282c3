package journal

import (
	"strconv"
	"sync"

	"golang.org/x/sync/singleflight"
)

const cacheSize = 8 << 20

// cache holds the pages last written or read, which is where most records are read from.
type cache struct {
	fetching singleflight.Group

	mu    sync.Mutex
	pages map[uint64][]byte
	order []uint64
	size  int
	// ahead is the page that is being fetched before its turn, or 0.
	ahead uint64
}

func (c *cache) add(number uint64, page []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pages == nil {
		c.pages = map[uint64][]byte{}
	} else if c.pages[number] != nil {
		return
	}
	c.pages[number], c.order, c.size = page, append(c.order, number), c.size+len(page)+pageOverhead
	for ; c.size > cacheSize; c.order = c.order[1:] {
		c.size -= len(c.pages[c.order[0]]) + pageOverhead
		delete(c.pages, c.order[0])
	}
}

func (c *cache) get(number uint64, fetch func(uint64) ([]byte, error)) ([]byte, error) {
	c.mu.Lock()
	page := c.pages[number]
	c.mu.Unlock()
	if page != nil {
		return page, nil
	}
	fetched, err, _ := c.fetching.Do(strconv.FormatUint(number, 10), func() (any, error) {
		page, err := fetch(number)
		if err == nil {
			c.add(number, page)
		}
		return page, err
	})
	return fetched.([]byte), err
}

// readAhead fetches one of the next few pages in the background, if they seem to be read in order.
// A fetch waits for any fsync, and everybody who wants that page would wait with it.
func (c *cache) readAhead(number, last uint64, fetch func(uint64) ([]byte, error)) {
	const reach = 4
	c.mu.Lock()
	defer c.mu.Unlock()
	for next := number + 1; next <= min(number+reach, last) && c.ahead == 0 && c.pages[number-1] != nil; next++ {
		if c.pages[next] == nil {
			c.ahead = next
			go func() {
				_, _ = c.get(next, fetch) // whoever needs it tries again
				c.mu.Lock()
				defer c.mu.Unlock()
				c.ahead = 0
			}()
		}
	}
}
