"""Files in memory, as other programs write them."""

import io

import openpyxl


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def book_of(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def workbook(**sheets):
    return written(book_of(**sheets).save)
