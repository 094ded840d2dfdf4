package auth

import (
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

func TestOwnTokenMustBeForTheGateway(t *testing.T) {
	var c config.Config
	c.Auth.LocalTokens = true
	claims := Identity{Subject: "user"}.Caller().Claims
	if _, err := Describe(&c, config.OwnIssuer, claims); err != nil {
		t.Fatalf("a token as issued: %v", err)
	}
	for name, other := range map[string]wire.Object{"another": claims.With("aud", wire.Quote("other")), "no": claims.Without("aud")} {
		if _, err := Describe(&c, config.OwnIssuer, other); err == nil || !strings.Contains(err.Error(), "audience") {
			t.Errorf("a token with %s audience: got %v, want a refusal of its audience", name, err)
		}
	}
}
