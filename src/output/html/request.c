#include "output/html/parts.h"

#include "output/html/text.h"
#include "record/words.h"

void request_print(FILE *out, const struct request *request)
{
	char took[DURATION_SIZE];
	const struct delays *delays = request->delays;
	double whole = (double)MAX(request->took_us, 1);

	html_print(out,
		   "<figure class=\"request\"><figcaption>The request that lost most: $ of its $, "
		   "in $ stall$$</figcaption>\n",
		   DURATION(request->delayed_us), words_duration(request->took_us, took),
		   GROUPED(request->stalls), words_plural(request->stalls),
		   delays->count < request->stalls ? ", of which the first are drawn" : "");
	fputs("<svg width=\"100%\" height=\"42\" role=\"img\" aria-label=\"Its stalls, from the "
	      "request to the reply\">"
	      "<rect class=\"whole\" width=\"100%\" height=\"22\"/>",
	      out);
	for (const struct delay *delay = delays->each; delay < delays->each + delays->count;
	     delay++) {
		double at = MIN((double)delay->at_us / whole, 1);

		fprintf(out, "<rect class=\"hold\" x=\"%.2f%%\" width=\"%.2f%%\" height=\"22\"/>",
			100 * at, 100 * MIN((double)delay->held_us / whole, 1 - at));
	}
	html_print(out,
		   "<text class=\"time\" y=\"38\">request</text><text class=\"time end\" "
		   "x=\"100%\" y=\"38\">answered, at $</text></svg></figure>\n",
		   took);
}
