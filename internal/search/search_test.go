package search

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mcpgateway/mcp-gateway/internal/property"
)

func partOf(documents []Document, shown []bool) Part {
	if shown == nil {
		shown = slices.Repeat([]bool{true}, len(documents))
	}
	return Part{NewSegment(len(documents), func(i int) Document { return documents[i] }), shown}
}

func TestTheRightDocumentComesFirst(t *testing.T) {
	documents := []Document{
		{Title: "turn_on", Text: "Switches a lamp."}, {Title: "turn_off", Text: "Switches a lamp."},
		{Title: "getHTTPStatus"}, {Title: "listURLs"}, {Title: "s3_upload"}, {Title: "weatherforecast"},
		{Title: "ticket", Details: "priority How urgent it is"}, {Title: "invoices", Text: "Creates invoices."},
		{Title: "de", Text: "Erstellt eine Reisekostenabrechnung für die Straße."}, {Title: "fr", Text: "Réserve une salle de réunion."},
		{Title: "ru", Text: "Отправляет сообщение пользователю."}, {Title: "zh", Text: "查询城市的天气预报"}, {Title: "ja", Text: "カレンダーに予定を追加します"},
		{Title: "ko", Text: "주문을 취소합니다"}, {Title: "th", Text: "ค้นหาร้านอาหาร"}, {Title: "hi", Text: "मौसम की जानकारी"}, {Title: "ar", Text: "إرسال رسالة بريد"},
	}
	corpus := NewCorpus([]Part{partOf(documents, nil)})
	for request, wanted := range map[string]string{
		"please turn the lamp off": "turn_off", "turn on the lamp": "turn_on", "http status": "getHTTPStatus", "URLs": "listURLs", "S3": "s3_upload",
		"forecast": "weatherforecast", "something urgent": "ticket", "creating an invoice": "invoices", "invioces": "invoices", "ＩＮＶＯＩＣＥ": "invoices",
		"Reisekosten abrechnen": "de", "STRASSE": "de", "reunions": "fr", "отправить сообщения": "ru", "明天北京天气怎么样？": "zh", "予定を入れて": "ja",
		"주문 취소": "ko", "ร้านอาหารใกล้ฉัน": "th", "आज का मौसम": "hi", "الرسالة": "ar", "the of and": "", "": "", "?!": "",
	} {
		got := ""
		if found := corpus.Search(request, 3); found != nil {
			got = documents[found[0]].Title
		}
		if got != wanted {
			t.Errorf("%q finds %q, not %q", request, got, wanted)
		}
	}
}

func TestEachSentenceGetsItsBest(t *testing.T) {
	documents := append(slices.Repeat([]Document{{Title: "export_quarterly_sales_report", Text: "Exports the quarterly sales report."}}, 6), Document{Title: "mail"})
	for _, request := range []string{"Export the quarterly sales report. Then mail it.", "export quarterly sales report。mail"} {
		if found := NewCorpus([]Part{partOf(documents, nil)}).Search(request, 5); !slices.Contains(found, 6) {
			t.Errorf("%q finds only %v", request, found)
		}
	}
}

// Or else the order could tell a caller what is hidden from them.
func TestWhatIsNotShownHasNoEffect(t *testing.T) {
	text := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(strings.Fields("pay payroll order orders list user 天气 é the off. a\xffb")), 0, 6), func(words []string) string { return strings.Join(words, " ") })
	property.Check(t, func(t *rapid.T) {
		var parts []Part
		var shown []Document
		var numbers []int // of those in the first corpus
		for size := 0; len(parts) < 3; {
			documents, mask := make([]Document, rapid.IntRange(0, 6).Draw(t, "documents")), []bool{}
			for i := range documents {
				documents[i] = Document{text.Draw(t, "title"), text.Draw(t, "text"), text.Draw(t, "details")}
				if mask = append(mask, rapid.Bool().Draw(t, "shown")); mask[i] {
					shown, numbers = append(shown, documents[i]), append(numbers, size+i)
				}
			}
			parts, size = append(parts, partOf(documents, mask)), size+len(documents)
		}
		request := text.Draw(t, "request")
		wanted := NewCorpus([]Part{partOf(shown, nil)}).Search(request, 4)
		for i, n := range wanted {
			wanted[i] = numbers[n]
		}
		if got := NewCorpus(parts).Search(request, 4); !slices.Equal(got, wanted) {
			t.Fatalf("got %v, want %v", got, wanted)
		}
	})
}

func FuzzSearch(f *testing.F) {
	f.Add("getHTTPStatus 天气", "Straße. ー ́")
	f.Fuzz(func(t *testing.T, document, request string) {
		corpus := NewCorpus([]Part{partOf([]Document{{Text: document}, {Title: "needle"}}, nil)})
		if !slices.Contains(corpus.Search("needle "+request, 2), 1) {
			t.Error("a word that is there is not found")
		}
	})
}
