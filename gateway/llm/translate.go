package llm

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"strings"
)

// The MCP side.
// https://modelcontextprotocol.io/specification/2026-07-28/client/sampling
type (
	samplingRequest struct {
		Messages []struct {
			Role    string `json:"role"`
			Content blocks `json:"content"`
		} `json:"messages"`
		SystemPrompt  string   `json:"systemPrompt"`
		Temperature   *float64 `json:"temperature"`
		MaxTokens     float64  `json:"maxTokens"`
		StopSequences []string `json:"stopSequences"`
		Tools         []struct {
			Name        string         `json:"name"`
			Description string         `json:"description"`
			InputSchema jsontext.Value `json:"inputSchema"`
		} `json:"tools"`
		ToolChoice struct {
			Mode string `json:"mode"`
		} `json:"toolChoice"`
	}
	samplingResult struct {
		Role       string `json:"role"`
		Content    blocks `json:"content"`
		Model      string `json:"model"`
		StopReason string `json:"stopReason,omitzero"`
	}
	block struct {
		Type      string         `json:"type"`
		Text      *string        `json:"text,omitzero"`
		Data      string         `json:"data,omitzero"`
		MimeType  string         `json:"mimeType,omitzero"`
		ID        string         `json:"id,omitzero"`
		Name      string         `json:"name,omitzero"`
		Input     jsontext.Value `json:"input,omitzero"`
		ToolUseID string         `json:"toolUseId,omitzero"`
		Content   blocks         `json:"content,omitzero"`
	}
	// blocks is written as a list, or as its one block alone.
	blocks []block
)

func (b *blocks) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() == '[' {
		return json.UnmarshalDecode(dec, (*[]block)(b))
	}
	*b = make(blocks, 1)
	return json.UnmarshalDecode(dec, &(*b)[0])
}

func (b blocks) MarshalJSONTo(enc *jsontext.Encoder) error {
	if len(b) == 1 {
		return json.MarshalEncode(enc, b[0])
	}
	return json.MarshalEncode(enc, []block(b))
}

// The chat completions side.
type (
	chatRequest struct {
		Model               string        `json:"model"`
		Messages            []chatMessage `json:"messages"`
		MaxTokens           int           `json:"max_tokens,omitzero"`
		MaxCompletionTokens int           `json:"max_completion_tokens,omitzero"`
		Temperature         *float64      `json:"temperature,omitzero"`
		Stop                []string      `json:"stop,omitempty"`
		Tools               []chatTool    `json:"tools,omitempty"`
		ToolChoice          string        `json:"tool_choice,omitzero"`

		textSize, attachments int // for estimating its cost
	}
	chatMessage struct {
		Role       string     `json:"role"`
		Content    parts      `json:"content"`
		ToolCalls  []chatTool `json:"tool_calls,omitempty"`
		ToolCallID string     `json:"tool_call_id,omitzero"`
	}
	part struct {
		Type  string `json:"type"`
		Text  string `json:"text,omitzero"`
		Image struct {
			URL string `json:"url"`
		} `json:"image_url,omitzero"`
		Audio struct {
			Data   string `json:"data"`
			Format string `json:"format"`
		} `json:"input_audio,omitzero"`
	}
	// parts is written as a plain string if it is all text, which every endpoint takes.
	parts []part
	// chatTool is a tool, or a call of one.
	chatTool struct {
		ID       string       `json:"id,omitzero"`
		Type     string       `json:"type"`
		Function chatFunction `json:"function"`
	}
	chatFunction struct {
		Name        string         `json:"name"`
		Description string         `json:"description,omitzero"`
		Parameters  jsontext.Value `json:"parameters,omitzero"`
		Arguments   string         `json:"arguments,omitzero"`
	}
	chatResponse struct {
		Model   string `json:"model"`
		Choices []struct {
			Message struct {
				Content   string     `json:"content"`
				Refusal   string     `json:"refusal"`
				ToolCalls []chatTool `json:"tool_calls"`
			} `json:"message"`
			FinishReason string `json:"finish_reason"`
		} `json:"choices"`
		Usage struct {
			Prompt     int `json:"prompt_tokens"`
			Completion int `json:"completion_tokens"`
		} `json:"usage"`
	}
)

func (ps parts) MarshalJSONTo(enc *jsontext.Encoder) error {
	texts := make([]string, len(ps))
	for i, p := range ps {
		if texts[i] = p.Text; p.Type != "text" {
			return json.MarshalEncode(enc, []part(ps))
		}
	}
	return json.MarshalEncode(enc, strings.Join(texts, "\n"))
}

func (r *samplingRequest) chat(model string) (*chatRequest, error) {
	chat := &chatRequest{Model: model, Temperature: r.Temperature, Stop: r.StopSequences}
	if r.SystemPrompt != "" {
		_ = chat.add(chatMessage{Role: "system"}, blocks{{Type: "text", Text: &r.SystemPrompt}}) // text cannot fail
	}
	for _, m := range r.Messages {
		if m.Role != "user" && m.Role != "assistant" {
			return nil, fmt.Errorf("a sampling message cannot have the role %.40q", m.Role)
		}
		if err := chat.add(chatMessage{Role: m.Role}, m.Content); err != nil {
			return nil, err
		}
	}
	for _, t := range r.Tools {
		chat.Tools = append(chat.Tools, chatTool{Type: "function", Function: chatFunction{Name: t.Name, Description: t.Description, Parameters: t.InputSchema}})
		chat.ToolChoice, chat.textSize = r.ToolChoice.Mode, chat.textSize+len(t.Description)+len(t.InputSchema)
	}
	return chat, nil
}

var audioFormats = map[string]string{"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}

// add appends a message with this content. Each tool result is a message of its own.
func (c *chatRequest) add(m chatMessage, content blocks) error {
	for _, b := range content {
		p := part{Type: b.Type}
		switch {
		case b.Type == "text" && b.Text != nil:
			p.Text, c.textSize = *b.Text, c.textSize+len(*b.Text)
		case b.Type == "image":
			p.Type, p.Image.URL, c.attachments = "image_url", "data:"+b.MimeType+";base64,"+b.Data, c.attachments+1
		case b.Type == "audio" && audioFormats[b.MimeType] != "":
			p.Type, p.Audio.Data, p.Audio.Format, c.attachments = "input_audio", b.Data, audioFormats[b.MimeType], c.attachments+1
		case b.Type == "tool_use":
			m.ToolCalls = append(m.ToolCalls, chatTool{ID: b.ID, Type: "function", Function: chatFunction{Name: b.Name, Arguments: cmp.Or(string(b.Input), "{}")}})
			c.textSize += len(b.Input)
			continue
		case b.Type == "tool_result":
			if err := c.add(chatMessage{Role: "tool", ToolCallID: b.ToolUseID}, b.Content); err != nil {
				return err
			}
			continue
		default:
			return fmt.Errorf("the gateway's model cannot take content of type %.40q %.40s", b.Type, b.MimeType)
		}
		m.Content = append(m.Content, p)
	}
	if m.Content != nil || m.ToolCalls != nil || m.Role == "tool" {
		c.Messages = append(c.Messages, m)
	}
	return nil
}

var stopReasons = map[string]string{"stop": "endTurn", "length": "maxTokens", "tool_calls": "toolUse"}

func (r *chatResponse) sampled(model string) samplingResult {
	choice := r.Choices[0]
	result := samplingResult{Role: "assistant", Model: cmp.Or(r.Model, model), StopReason: cmp.Or(stopReasons[choice.FinishReason], choice.FinishReason)}
	if text := cmp.Or(choice.Message.Content, choice.Message.Refusal); text != "" || len(choice.Message.ToolCalls) == 0 {
		result.Content = blocks{{Type: "text", Text: &text}}
	}
	for _, call := range choice.Message.ToolCalls {
		b := block{Type: "tool_use", ID: call.ID, Name: call.Function.Name, Input: jsontext.Value(cmp.Or(call.Function.Arguments, "{}"))}
		if !b.Input.IsValid() || b.Input.Kind() != '{' { // as when the cap cut it short
			b = block{Type: "text", Text: &call.Function.Arguments}
		}
		result.Content = append(result.Content, b)
	}
	return result
}
