# The assembler embeds these files, which the compiler's own list of dependencies doesn't see.

$(BUILD)/src/output/html_assets.o: src/output/html_assets/page.html src/output/html_assets/page.css
