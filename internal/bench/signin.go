package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/oauth2"
)

// authorize is the provider's sign-in page, for the gateway and for the server alike. The browser names its user in a header.
func authorize(w http.ResponseWriter, r *http.Request) {
	code := r.Header.Get("User") + " " + r.FormValue("nonce")
	http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+url.Values{"state": {r.FormValue("state")}, "code": {code}}.Encode(), http.StatusFound)
}

func issueTokens(sign func(user int, nonce string) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name, nonce, _ := strings.Cut(cmp.Or(r.FormValue("code"), r.FormValue("refresh_token")), " ")
		user, _ := strconv.Atoi(name)
		id, _ := sign(user, nonce) // or else the gateway refuses it
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q,"refresh_token":%q,"id_token":%q,"expires_in":3600}`, rand.Text(), name, id)
	}
}

// person is one user, with a browser and a client.
type person struct {
	user   int
	base   string
	web    *http.Client
	tokens oauth2.Token
}

// send returns the last body, or where the last redirect leads if that is not to be followed.
func (p *person) send(path, body string, headers ...string) (string, error) {
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""]
	if strings.HasPrefix(path, "/") {
		path = p.base + path
	}
	req, err := http.NewRequestWithContext(context.Background(), method, path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header = http.Header{"User": {strconv.Itoa(p.user)}, "Content-Type": {"application/x-www-form-urlencoded"}, "Authorization": headers}
	resp, err := p.web.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusBadRequest {
		err = fmt.Errorf("%s: HTTP %d %.500s", req.URL.Path, resp.StatusCode, text)
	}
	return cmp.Or(resp.Header.Get("Location"), string(text)), err
}

var flowField, codeField = regexp.MustCompile(`name="flow" value="(\w+)"`), regexp.MustCompile(`code=([^&]+)`)

func found(pattern *regexp.Regexp, text string) string {
	return append(pattern.FindStringSubmatch(text), "", "")[1]
}

func (p *person) signIn() error {
	verifier := oauth2.GenerateVerifier()
	page, pageErr := p.send("/oauth/authorize?client_id=bench&response_type=code&code_challenge_method=S256&code_challenge="+oauth2.S256ChallengeFromVerifier(verifier), "")
	back, backErr := p.send("/oauth/consent", "choice=allow&flow="+found(flowField, page))
	return cmp.Or(pageErr, backErr, p.getTokens("grant_type=authorization_code&code_verifier="+verifier+"&code="+found(codeField, back)))
}

func (p *person) getTokens(form string) error {
	text, err := p.send("/oauth/token", "client_id=bench&"+form)
	return errors.Join(err, json.Unmarshal([]byte(text), &p.tokens))
}

func (p *person) connect(token string) error {
	var begun struct {
		URL string `json:"url"`
	}
	text, err := p.send("/admin/api/connections/begin", `{"server":"up"}`, "Bearer "+token)
	if err = errors.Join(err, json.Unmarshal([]byte(text), &begun)); err != nil {
		return err
	}
	page, err := p.send(begun.URL, "")
	_, query, _ := strings.Cut(page, "?")
	fields, _ := url.ParseQuery(query)
	_, finishErr := p.send("/admin/api/connections/finish", fmt.Sprintf(`{"server":"up","response":%q}`, fields.Get("response")), "Bearer "+token)
	return errors.Join(err, finishErr)
}

// signIn has each user of the company sign in, refresh and connect their account, and prints what that costs the gateway.
func (s *stage) signIn() (tokens []string, _ error) {
	var people []*person
	for user := range s.tokens {
		jar, _ := cookiejar.New(nil) // which fails for no options
		people = append(people, &person{user: user, base: "http://" + s.gateways[0].address, web: &http.Client{Jar: jar, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
			if next.URL.Scheme != "http" || next.URL.Path == "/admin/" {
				return http.ErrUseLastResponse
			}
			return nil
		}}})
	}
	for _, step := range []struct {
		name string
		run  func(*person) error
	}{
		{"sign-in", (*person).signIn},
		{"refresh", func(p *person) error {
			return p.getTokens("grant_type=refresh_token&refresh_token=" + p.tokens.RefreshToken)
		}},
		{"connection", func(p *person) error { return p.connect(s.tokens[p.user]) }},
	} {
		before, err := s.gateways.settledCPU()
		for i := 0; i < len(people) && err == nil; i++ {
			err = step.run(people[i])
		}
		after, afterErr := s.gateways.settledCPU()
		if err = errors.Join(err, afterErr); err != nil {
			return nil, fmt.Errorf("a %s: %w", step.name, err)
		}
		fmt.Fprintf(os.Stderr, "  µs for one %s: %d\n", step.name, (after-before).Microseconds()/int64(len(people)))
	}
	for _, p := range people {
		tokens = append(tokens, p.tokens.AccessToken)
	}
	return tokens, nil
}
