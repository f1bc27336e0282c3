package influx

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/kaon-faas/kaon/logging"
)

// statement has users' texts as bound parameters, but for the one that is searched for. Not every
// version can bind a pattern, so that is written as the numbers of its characters.
func statement(q *logging.Query) (text string, parameters map[string]string) {
	parameters = map[string]string{}
	var conditions []string
	fields := logging.Equalities(q.Pattern())
	for _, field := range append([][2]string{{"namespace", q.Function.Namespace}, {"function", q.Function.Name}}, fields[:]...) {
		if field[1] != "" {
			parameters["p_"+field[0]], conditions = field[1], append(conditions, fmt.Sprintf(`"%s" = $p_%[1]s`, field[0]))
		}
	}
	if q.Grep != "" {
		var pattern strings.Builder
		for _, r := range q.Grep {
			fmt.Fprintf(&pattern, `\x{%x}`, r)
		}
		conditions = append(conditions, `"message" =~ /`+pattern.String()+`/`)
	}
	for comparison, bound := range map[string]time.Time{">=": q.Since, "<": q.Until} {
		if !bound.IsZero() {
			conditions = append(conditions, fmt.Sprintf("time %s '%s'", comparison, bound.UTC().Format(time.RFC3339Nano)))
		}
	}
	return fmt.Sprintf(`SELECT * FROM "%s" WHERE %s ORDER BY time DESC LIMIT %d`, measurement, strings.Join(conditions, " AND "), q.Limit), parameters
}

// maxAnswer bounds what is read of an answer, whose newest lines come first.
const maxAnswer = 96 << 20

// Search implements logging.Archive.
func (s *Store) Search(ctx context.Context, q *logging.Query) (lines []logging.Line, _ error) {
	text, parameters := statement(q)
	bound, _ := json.Marshal(parameters) // strings always marshal
	database, policy, _ := strings.Cut(s.Bucket, "/")
	values := url.Values{"db": {database}, "q": {text}, "params": {string(bound)}, "chunked": {"true"}, "chunk_size": {"200"}}
	if policy != "" {
		values.Set("rp", policy)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.client.HTTPService().ServerURL()+"query?"+values.Encode(), nil)
	if err != nil {
		return nil, err
	}
	if failure := s.client.HTTPService().DoHTTPRequest(request, nil, func(response *http.Response) error {
		defer response.Body.Close()
		for chunks := json.NewDecoder(response.Body); chunks.InputOffset() < maxAnswer; {
			var c chunk
			if err := chunks.Decode(&c); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			} else if lines, err = c.appendLines(lines); err != nil {
				return err
			}
		}
		return nil
	}); failure != nil {
		if cause := new(url.Error); errors.As(failure.Err, &cause) { // without the query
			return nil, cause.Err
		}
		return nil, fmt.Errorf("%.300w", failure)
	}
	return lines, nil
}

// A chunk may hold an error, although its answer's status is 200.
type chunk struct {
	Error   string
	Results []struct {
		Error  string
		Series []struct {
			Columns []string
			Values  [][]any
		}
	}
}

func (c *chunk) appendLines(lines []logging.Line) ([]logging.Line, error) {
	for _, result := range c.Results {
		c.Error = cmp.Or(c.Error, result.Error)
		for _, series := range result.Series {
			var line logging.Line
			var at, lane string
			fields := map[string]*string{
				"time": &at, "lane": &lane, "namespace": &line.Function.Namespace, "function": &line.Function.Name,
				"instance": &line.Instance, "stream": &line.Stream, "message": &line.Message, "level": &line.Level,
				"event_id": &line.Event, "invocation_id": &line.Invocation, "request_id": &line.Request, "trace_id": &line.Trace,
			}
			for _, row := range series.Values {
				for i, column := range series.Columns[:min(len(row), len(series.Columns))] {
					if field := fields[column]; field != nil {
						*field, _ = row[i].(string) // or null
					}
				}
				var err error
				if line.Time, err = time.Parse(time.RFC3339Nano, at); err != nil {
					return nil, err
				}
				line.Lane, _ = strconv.Atoi(lane) // a point of somebody else's has none
				lines = append(lines, line)
			}
		}
	}
	if c.Error != "" {
		return nil, errors.New(c.Error)
	}
	return lines, nil
}
